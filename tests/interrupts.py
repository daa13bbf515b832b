import signal

from geomoe.training import loop


def interrupt_after(
    epochs, monkeypatch, preset=None, stop=lambda: signal.raise_signal(signal.SIGINT)
):
    """Press Ctrl-C, once, during the epoch with the number `epochs`, counting pre-training."""
    step = loop.NetworkTrainer.step

    def interrupted(self, *arguments):
        is_due = self.pretrained + len(self.predictor.history) + 1 == epochs
        if is_due and preset in (None, self.settings.preset):
            monkeypatch.setattr(loop.NetworkTrainer, "step", step)
            stop()
        return step(self, *arguments)

    monkeypatch.setattr(loop.NetworkTrainer, "step", interrupted)
