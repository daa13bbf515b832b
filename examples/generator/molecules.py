"""Write examples/molecules.csv, a generated table of small molecules.

The labels are computed from the structures, and are not measurements. `acid` says whether a
molecule has a carboxyl group, and `oxygen_share` is the share of its heavy atoms that are oxygen.
"""

from pathlib import Path

import pandas as pd

CORES = ["C" * n for n in range(1, 6)] + [f"C1{'C' * n}C1" for n in range(1, 9)]
CORES += ["c1ccccc1", "c1ccncc1", "c1ccsc1", "C1COCCC1", "C1CNCCC1", "c1ccoc1"]
ENDS = ["C(=O)O", "CC(=O)O", "CCC(=O)O", "O", "N", "C(=O)C", "Cl", "OC"]


def molecules():
    smiles = pd.Series([core + end for core in CORES for end in ENDS])
    share = smiles.str.count("[Oo]") / smiles.str.count("[CcNnOos]")
    is_acid = smiles.str.endswith("C(=O)O")
    return pd.DataFrame(
        {"smiles": smiles, "acid": is_acid.astype(int), "oxygen_share": share.round(3)}
    )


if __name__ == "__main__":
    molecules().to_csv(Path(__file__).parents[1] / "molecules.csv", index=False)
