import logging
from dataclasses import replace

import pytest
from scipy import stats

from geomoe import InputError, NodeClassifier
from geomoe.data.labels import TaskOptions
from geomoe.experiments.benchmark import Case, Files, Results, run_benchmark
from geomoe.experiments.journal import Trial, best_trial, read_journal
from geomoe.experiments.summary import describe, paired_difference, percentages
from tests import samples


@pytest.fixture
def case(tmp_path):
    files = Files(*samples.write_tables(tmp_path), TaskOptions("kind"))
    return Case("villages", "paper", {"max_epochs": 6}, seeds=2, files=files)


def lines(results, case):
    return results.runs_file(case).read_text().splitlines()


def test_parallel_runs_give_what_fit_does(case, tmp_path):
    results = Results(tmp_path / "results")
    run_benchmark([case], results, jobs=2)
    for seed, accuracy in percentages(case, results, "test", "accuracy").items():
        model = NodeClassifier(recipe="paper", settings=case.settings, seed=seed)
        scores = model.fit(case.files.edges, case.files.nodes, label="kind").scores_
        assert accuracy == pytest.approx(100 * scores["test"]["accuracy"], abs=1e-3)
    assert len(lines(results, case)) == 2


def test_only_missing_or_outdated_runs_are_made(case, tmp_path):
    results, recipe = Results(tmp_path / "results"), tmp_path / "mine.toml"
    case = replace(case, recipe=str(recipe))

    def made(**changes):
        before = len(lines(results, case)) if results.folder.exists() else 0
        run_benchmark([replace(case, **changes)], results, jobs=1)
        return len(lines(results, case)) - before

    recipe.write_text("dropout = 0.1")
    assert [made(), made(), made(seeds=3)] == [2, 0, 1]
    recipe.write_text("dropout = 0.2")
    assert made() == 2
    assert results.runs(case)[0].settings["dropout"] == 0.2
    case.files.nodes.write_text(case.files.nodes.read_text().replace("red", "blue", 1))
    assert made() == 2


def test_each_label_keeps_its_own_runs_and_columns_are_described(case, tmp_path, caplog):
    results, other = (
        Results(tmp_path / "results"),
        replace(case.files, options=TaskOptions("colour")),
    )
    cases = [replace(case, seeds=1), replace(case, seeds=1, files=other)]
    with caplog.at_level(logging.INFO, "geomoe"):
        for one in cases:
            run_benchmark([one], results, jobs=1)
    assert len({results.runs(one)[0].data_fingerprint for one in cases}) == 2
    assert caplog.text.count("Column 'colour'") == 1


def test_a_search_chooses_the_settings_of_every_seed(case, tmp_path):
    results, case = Results(tmp_path / "results"), replace(case, trials=4)
    run_benchmark([case], results, jobs=1)
    trials = read_journal(results.trials_file(case), Trial)
    assert len(trials) == 4
    assert [run.settings for run in results.runs(case).values()] == [
        best_trial(trials).settings
    ] * 2


@pytest.mark.parametrize("trials", [0, 2])
def test_diverged_runs_are_counted_and_not_averaged(case, tmp_path, trials):
    results = Results(tmp_path / "results")
    wild = replace(case, settings={"learning_rate": 1e30}, trials=trials)
    run_benchmark([wild], results, jobs=1)
    assert "0 (2 diverged)" in describe([wild], results)


def test_a_bad_case_is_refused_before_any_run(case, tmp_path):
    results = Results(tmp_path / "results")
    with pytest.raises(InputError, match="model='resnet'"):
        run_benchmark([case, replace(case, settings={"model": "resnet"})], results, jobs=1)
    assert not results.folder.exists()


def test_paired_intervals_match_scipy():
    first, second = {0: 80.0, 1: 83.5, 2: 79.0, 3: 85.0, 9: 1.0}, {3: 84, 2: 79.5, 1: 82, 0: 78}
    mean, half = paired_difference(first, second)
    test = stats.ttest_rel([first[s] for s in range(4)], [second[s] for s in range(4)])
    assert (mean - half, mean + half) == pytest.approx(test.confidence_interval())
