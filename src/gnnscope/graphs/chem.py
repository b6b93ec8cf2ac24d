"""Molecules, by RDKit, which is imported only when there are some."""

from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from numbers import Real
from typing import Any

import numpy as np

from gnnscope.errors import InputError, near_matches
from gnnscope.graphs.results import ANY, Legend, Sketch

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

    if len({(u, v) if u < v else (v, u) for u, v in edges if u != v}) < len(edges):
        return None
    mol, kinds = Chem.RWMol(), Chem.BondType.names
    for atom in map(_atom, numbers, charges, hydrogens):
        mol.AddAtom(atom)
    for (u, v), bond in zip(edges, bonds, strict=True):
        mol.AddBond(u, v, kinds[bond])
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


def _unsanitised(sketch: Sketch, legend: Legend) -> Any:
    assert legend.atoms is not None and legend.bonds is not None
    kinds, edges = sketch.node_types.tolist(), sketch.edges.tolist()
    numbers = [0 if kind == ANY else _NUMBERS[legend.atoms[kind]] for kind in kinds]
    bonds = ["UNSPECIFIED" if k == ANY else legend.bonds[k] for k in sketch.edge_types.tolist()]
    if legend.charges is None:
        charges = _implied_charges(numbers, edges, bonds)
    else:
        charges = [0 if kind == ANY else legend.charges[kind] for kind in kinds]
    hydrogens = [None] * len(kinds) if sketch.hydrogens is None else sketch.hydrogens.tolist()
    return build(numbers, charges, hydrogens, edges, bonds)


def _implied_charges(numbers: list[int], edges: list[list[int]], bonds: list[str]) -> list[int]:
    """Four-valent nitrogen is positive, and a lone oxygen singly bonded to it is negative."""
    valence = [0.0] * len(numbers)
    for (u, v), bond in zip(edges, bonds, strict=True):
        valence[u] += _ORDERS.get(bond, 1.0)
        valence[v] += _ORDERS.get(bond, 1.0)
    charges = [int(z == 7 and total == 4) for z, total in zip(numbers, valence, strict=True)]
    unbalanced = {atom for atom, charge in enumerate(charges) if charge}
    for u, v in edges if unbalanced else ():
        nitrogen, other = (u, v) if u in unbalanced else (v, u)
        if nitrogen in unbalanced and numbers[other] == 8 and valence[other] == 1:
            charges[other] = -1
            unbalanced.remove(nitrogen)
    return charges


def molecule(sketch: Sketch, legend: Legend) -> Any:
    """The sketch for RDKit, atom for node: sanitised if it is valid, and None if unbuildable."""
    with quiet():
        mol = _unsanitised(sketch, legend)
        if mol is not None and not sanitise(mol):
            mol = _unsanitised(sketch, legend)  # a failed attempt leaves it half changed
            mol.UpdatePropertyCache(strict=False)
    return mol and mol.GetMol()


def is_valid(sketch: Sketch, legend: Legend) -> bool:
    """Whether it can be sanitised, by only the steps that can fail. Call it within `quiet`."""
    from rdkit import Chem

    steps = Chem.SANITIZE_CLEANUP | Chem.SANITIZE_PROPERTIES | Chem.SANITIZE_KEKULIZE
    steps |= Chem.SANITIZE_CLEANUP_ORGANOMETALLICS
    mol = _unsanitised(sketch, legend)
    return mol is not None and not Chem.SanitizeMol(mol, steps, catchErrors=True)


def valid_molecule(sketch: Sketch, legend: Legend) -> Any:
    """The sanitised molecule, or None. Call it within `quiet`."""
    mol = _unsanitised(sketch, legend)
    return mol if mol is not None and sanitise(mol) else None


def smiles(mol: Any) -> str:
    from rdkit import Chem

    has_hydrogens = mol.GetNumHeavyAtoms() < mol.GetNumAtoms()
    return Chem.MolToSmiles(Chem.RemoveHs(mol, sanitize=False) if has_hydrogens else mol)
