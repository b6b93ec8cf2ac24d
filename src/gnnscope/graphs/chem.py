"""Molecules, by RDKit, which is imported only when there are some."""

from collections.abc import Iterator, Sequence
from functools import cache
from importlib.util import find_spec
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np
from numpy import ndarray

from gnnscope.errors import InputError, near_matches
from gnnscope.graphs.core.arrays import first_of_each
from gnnscope.graphs.core.graphset import GraphSet
from gnnscope.graphs.results import Legend, Sketch

_ELEMENTS = (
    "* H He Li Be B C N O F Ne Na Mg Al Si P S Cl Ar K Ca Sc Ti V Cr Mn Fe Co Ni Cu Zn Ga Ge As Se "
    "Br Kr Rb Sr Y Zr Nb Mo Tc Ru Rh Pd Ag Cd In Sn Sb Te I Xe Cs Ba La Ce Pr Nd Pm Sm Eu Gd Tb Dy "
    "Ho Er Tm Yb Lu Hf Ta W Re Os Ir Pt Au Hg Tl Pb Bi Po At Rn Fr Ra Ac Th Pa U Np Pu Am Cm Bk Cf "
    "Es Fm Md No Lr Rf Db Sg Bh Hs Mt Ds Rg Cn Nh Fl Mc Lv Ts Og"
)
SYMBOLS = _ELEMENTS.split()  # by atomic number
_NUMBERS = {symbol: number for number, symbol in enumerate(SYMBOLS)}
_ORDERS = {"SINGLE": 1.0, "DOUBLE": 2.0, "TRIPLE": 3.0, "AROMATIC": 1.5}


@cache
def is_available() -> bool:
    return find_spec("rdkit") is not None


def symbol(atom: Any) -> str:
    """An entry of `atoms=`, which is a symbol or an atomic number."""
    if isinstance(atom, int | np.integer) and 0 <= atom < len(SYMBOLS):
        return SYMBOLS[atom]
    if str(atom).capitalize() not in _NUMBERS:
        raise InputError(
            f"atoms= holds {atom!r}, not an element. {near_matches(atom, SYMBOLS[1:])}"
        )
    return str(atom).capitalize()


def bond_name(bond: Any) -> str:
    """An entry of `bonds=`, which is a name, a bond order or RDKit's `BondType`."""
    for name, order in _ORDERS.items():
        if str(bond).upper() == name or (isinstance(bond, Real) and bond == order):
            return name
    known = [name.lower() for name in _ORDERS]
    raise InputError(f"bonds= holds {bond!r}, not a bond type. {near_matches(bond, known)}")


def quiet() -> Any:
    """A context in which RDKit does not log the molecules that it rejects."""
    from rdkit import rdBase

    return rdBase.BlockLogs()


@cache
def _atom(number: int, charge: int, hydrogens: int | None) -> Any:
    from rdkit import Chem

    atom = Chem.Atom(number)
    atom.SetFormalCharge(charge)
    if hydrogens is not None:
        atom.SetNumExplicitHs(hydrogens)
        atom.SetNoImplicit(True)
    return atom


def build(
    numbers: Sequence[int],
    charges: Sequence[int],
    hydrogens: Sequence[int | None],
    edges: Sequence[Sequence[int]],
    bonds: Sequence[str],
) -> Any:
    """An unsanitised molecule, or None if an atom is bonded to itself or twice to another."""
    from rdkit import Chem

    mol, kinds = Chem.RWMol(), Chem.BondType.names
    add_atom, add_bond = mol.AddAtom, mol.AddBond
    for atom in map(_atom, numbers, charges, hydrogens):
        add_atom(atom)
    try:
        for (u, v), bond in zip(edges, bonds, strict=True):
            add_bond(u, v, kinds[bond])
    except RuntimeError:
        return None
    return mol


def sanitise(mol: Any) -> bool:
    from rdkit import Chem

    return not Chem.SanitizeMol(mol, catchErrors=True)


def hybridisation(atom: Any) -> str:
    """As `from_smiles` knows it: it has no name for SP2D."""
    return atom.GetHybridization().name.replace("SP2D", "OTHER")


def true_chirality(mol: Any, tags: list[int]) -> list[int]:
    """The tags, without those on atoms that are no longer stereocentres."""
    from rdkit import Chem

    tagged = {index: mol.GetAtomWithIdx(index) for index, tag in enumerate(tags) if tag}
    if not tagged:
        return tags
    for index, atom in tagged.items():
        atom.SetChiralTag(Chem.ChiralType.values[tags[index]])
    Chem.AssignStereochemistry(mol, cleanIt=True, force=True)
    return [int(tagged[i].GetChiralTag()) if tag else 0 for i, tag in enumerate(tags)]


def _unsanitised(whole: Sketch, legend: Legend, node_ptr: Any, edge_ptr: Any) -> Iterator[Any]:
    """The molecules that `whole` holds one after another."""
    assert legend.atoms is not None and legend.bonds is not None
    # The entry added to each table is the one for `ANY`, which is -1.
    numbers = np.array([*(_NUMBERS[atom] for atom in legend.atoms), 0])[whole.node_types]
    names = [*legend.bonds, "UNSPECIFIED"]
    if legend.charges is None:
        orders = np.array([_ORDERS.get(name, 1.0) for name in names])[whole.edge_types]
        charges = _implied_charges(numbers, whole.edges, orders)
    else:
        charges = np.array([*legend.charges, 0])[whole.node_types]
    hydrogens = np.full(len(numbers), None) if whole.hydrogens is None else whole.hydrogens
    atoms = [column.tolist() for column in (numbers, charges, hydrogens)]
    bonds = np.array(names, object)[whole.edge_types].tolist()
    for (start, stop), (first, last) in zip(pairwise(node_ptr), pairwise(edge_ptr), strict=True):
        z, charge, count = (column[start:stop] for column in atoms)
        yield build(z, charge, count, (whole.edges[first:last] - start).tolist(), bonds[first:last])


def _implied_charges(numbers: ndarray, edges: ndarray, orders: ndarray) -> ndarray:
    """Four-valent nitrogen is positive, and one lone oxygen singly bonded to it is negative."""
    valence = np.bincount(edges.ravel(), np.repeat(orders, 2), len(numbers))
    charges = 1 * ((numbers == 7) & (valence == 4))
    near, far = np.concatenate([edges, edges[:, ::-1]]).T
    is_oxide = (charges[near] == 1) & (numbers[far] == 8) & (valence[far] == 1)
    charges[far[is_oxide][first_of_each(near[is_oxide])]] = -1
    return charges


def molecule(sketch: Sketch, legend: Legend) -> Any:
    """The sketch for RDKit, atom for node: sanitised if it is valid, and None if unbuildable."""
    with quiet():
        spans = (0, len(sketch.node_types)), (0, len(sketch.edges))
        mol = next(_unsanitised(sketch, legend, *spans))
    if mol is None:
        return None
    tried = mol.GetMol()  # a copy, because a failed attempt leaves it half changed
    with quiet():
        if sanitise(tried):
            return tried
    mol.UpdatePropertyCache(strict=False)
    return mol.GetMol()


def _molecules(graphs: GraphSet, legend: Legend, hydrogens: ndarray | None) -> Iterator[Any]:
    whole = Sketch(graphs.node_types, graphs.ends, graphs.edge_types, hydrogens=hydrogens)
    return _unsanitised(whole, legend, graphs.node_ptr.tolist(), graphs.edge_ptr.tolist())


def are_valid(graphs: GraphSet, legend: Legend, hydrogens: ndarray | None) -> list[bool]:
    """Whether each can be sanitised, found by only the steps that can fail."""
    from rdkit import Chem

    steps = Chem.SANITIZE_CLEANUP | Chem.SANITIZE_CLEANUP_ORGANOMETALLICS
    steps |= Chem.SANITIZE_PROPERTIES | Chem.SANITIZE_KEKULIZE
    with quiet():
        return [
            mol is not None and not Chem.SanitizeMol(mol, steps, catchErrors=True)
            for mol in _molecules(graphs, legend, hydrogens)
        ]


def to_smiles(graphs: GraphSet, legend: Legend, hydrogens: ndarray | None) -> list[str | None]:
    """None for each graph that is not a valid molecule."""
    from rdkit import Chem

    def write(mol: Any) -> str:
        has_hydrogens = mol.GetNumHeavyAtoms() < mol.GetNumAtoms()
        shown = Chem.RemoveHs(mol, sanitize=False) if has_hydrogens else mol
        return Chem.MolToSmiles(shown, isomericSmiles=False)

    with quiet():
        molecules = _molecules(graphs, legend, hydrogens)
        return [write(mol) if mol is not None and sanitise(mol) else None for mol in molecules]
