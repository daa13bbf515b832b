"""Reading a column of SMILES strings as graphs of atoms and bonds, with RDKit."""

from dataclasses import replace
from importlib.util import find_spec
from typing import Any

import numpy as np

from geomoe._util.console import log
from geomoe._util.errors import InputError, counted, needs_extra
from geomoe.io.arrays import blank, compact, to_arrow
from geomoe.io.cells import as_column, as_text, format_cell
from geomoe.io.collections.collection import Collection
from geomoe.io.ids import unify_numbers
from geomoe.io.table import Table

_ATOM_COLUMNS = ("element", "hydrogens", "charge", "hybridisation", "aromatic", "in ring", "chiral")
_BOND_COLUMNS = ("bond", "conjugated", "ring bond")
_CATEGORIES = frozenset({"hydrogens", "charge"})
# These are RDKit's names. Each becomes a column of the molecules.
_DESCRIPTORS = (
    *("amw", "CrippenClogP", "CrippenMR", "tpsa", "labuteASA", "FractionCSP3", "NumHBA", "NumHBD"),
    *("NumRotatableBonds", "NumHeteroatoms", "NumAmideBonds", "NumRings", "NumAromaticRings"),
    *("NumSaturatedRings", "NumHeterocycles", "NumAromaticHeterocycles", "hallKierAlpha"),
    *("chi0v", "chi1v", "kappa1", "kappa2"),
)
_MAX_SMILES_LENGTH = 10_000


def read_molecules(title: str, table: Table, column: str, first_row: int = 0) -> Collection:
    """Return a graph for each row. That of an invalid molecule has no nodes.

    Args:
        title: What to call the collection.
        table: The molecules, whose other columns become those of the graphs.
        column: The column of SMILES strings.
        first_row: The number of rows that came before this table, if it is a chunk of a longer one.
    """
    with needs_extra("molecules", "rdkit"):
        from rdkit import Chem, rdBase
        from rdkit.Chem.rdMolDescriptors import Properties
        from rdkit.Chem.Scaffolds.MurckoScaffold import MurckoScaffoldSmiles

    index, describe = table.pick(column), Properties(list(_DESCRIPTORS)).ComputeProperties
    texts = as_text(table.column(index))
    atoms, bonds, pairs, graph_of_node, atom_ids = list[Any](), [], [], [], list[int]()
    scaffolds = np.full(len(table), "", object)
    descriptors = np.full((len(table), len(_DESCRIPTORS)), np.nan)
    with rdBase.BlockLogs():
        for row in np.flatnonzero(~blank(table.arrays[index])):
            if len(texts[row]) > _MAX_SMILES_LENGTH:
                raise InputError(
                    f"{table.origin}: the SMILES in row {first_row + row + 1:,} is longer than the "
                    f"limit of {_MAX_SMILES_LENGTH:,} characters."
                )
            if (molecule := Chem.MolFromSmiles(texts[row].strip())) is None:
                continue
            for bond in molecule.GetBonds():
                pairs.append(
                    (len(atoms) + bond.GetBeginAtomIdx(), len(atoms) + bond.GetEndAtomIdx())
                )
                bonds.append(
                    (str(bond.GetBondType()).lower(), bond.GetIsConjugated(), bond.IsInRing())
                )
            atoms += map(_describe_atom, molecule.GetAtoms())
            atom_ids += range(molecule.GetNumAtoms())
            graph_of_node += [row] * molecule.GetNumAtoms()
            descriptors[row] = [*describe(molecule)]
            Chem.RemoveStereochemistry(molecule)
            scaffolds[row] = MurckoScaffoldSmiles(mol=molecule)
    if len(invalid := np.setdiff1d(np.arange(len(table)), graph_of_node)):
        log.warning(
            "%s: %s no valid molecule, and will have no prediction: %s.",
            table.origin,
            f"{counted(len(invalid), 'row')} {'hold' if invalid[1:].size else 'holds'}",
            ", ".join(
                f"row {first_row + row + 1} ({format_cell(texts[row])})" for row in invalid[:10]
            )
            + ", ..." * (len(invalid) > 10),
        )
    names = [*(table.names or [])]
    has_id = table.has("id") and table.find("id") != index
    ids = (
        unify_numbers(table.arrays[table.find("id")])
        if has_id
        else first_row + np.arange(len(table))
    )
    descriptors = descriptors.round(6)  # The last digits depend on the order of the atoms.
    graphs = replace(
        table,
        arrays=[*table.arrays, *(to_arrow(c, ~np.isfinite(c)) for c in descriptors.T)],
        names=[*names, *(f"{name} (RDKit)" for name in _DESCRIPTORS)],
        column_numbers=None,
    )
    return Collection(
        title,
        ids,
        graphs,
        np.array(atom_ids, np.int64),
        _table("The atoms", atoms, _ATOM_COLUMNS),
        np.array(graph_of_node, np.int64),
        np.array(pairs, np.int64).reshape(-1, 2),
        _table("The bonds", bonds, _BOND_COLUMNS),
        table.find("id") if has_id else None,
        scaffolds,
        names[index],
    ).tidied()


def find_molecule(texts: list[str]) -> str | None:
    """Return the first text that is the SMILES of several atoms, if RDKit is there to tell."""
    if not find_spec("rdkit"):
        return None
    from rdkit import Chem, rdBase

    with rdBase.BlockLogs():
        molecules = {text: Chem.MolFromSmiles(text) for text in texts}
    return next((text for text, m in molecules.items() if m and m.GetNumAtoms() > 1), None)


def _describe_atom(atom: Any) -> tuple[Any, ...]:
    return (
        atom.GetSymbol(),
        atom.GetTotalNumHs(),
        atom.GetFormalCharge(),
        str(atom.GetHybridization()).lower(),
        atom.GetIsAromatic(),
        atom.IsInRing(),
        atom.HasProp("_CIPCode") == 1,
    )


def _table(origin: str, rows: list[Any], names: tuple[str, ...]) -> Table:
    arrays = [compact(as_column(row[index] for row in rows)) for index in range(len(names))]
    return Table(origin, arrays, [*names], categorical=_CATEGORIES)
