"""The features of PyG's `from_smiles`: recognises them, and keeps them true of new molecules."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor
from torch_geometric.utils.smiles import e_map, x_map

from gnnscope.graphs import chem
from gnnscope.graphs.core.arrays import first_of_each
from gnnscope.graphs.core.graphset import GraphSet
from gnnscope.graphs.core.structure import cycle_flags

ELEMENT, CHIRALITY, DEGREE, CHARGE, HYDROGENS, RADICALS, HYBRID, AROMATIC, IN_RING = range(9)
BOND, STEREO, CONJUGATED = range(3)
_BONDS = e_map["bond_type"]
_ORDERS = np.array([{"DOUBLE": 2, "TRIPLE": 3, "AROMATIC": 1.5}.get(name, 1) for name in _BONDS])


@dataclass(frozen=True)
class SmilesFeatures:
    """An atom's type is its element and charge, and a bond's is its order."""

    DERIVED: ClassVar[dict[str, ndarray]] = {
        "x": np.setdiff1d(np.arange(9), [ELEMENT, CHARGE]),
        "edge_attr": np.array([STEREO, CONJUGATED]),
    }
    x: ndarray
    valence: ndarray  # of each input atom, not counting its implicit hydrogens
    kinds: ndarray  # the bond types that occur, ascending, and so by type id

    @classmethod
    def recognise(
        cls, nodes: dict[str, ndarray], edges: dict[str, ndarray], edge_index: ndarray
    ) -> "SmilesFeatures | None":
        if set(nodes) != {"x"} or set(edges) != {"edge_attr"} or edge_index.size == 0:
            return None
        for table, columns in ((nodes["x"], x_map), (edges["edge_attr"], e_map)):
            limits = [len(values) for values in columns.values()]
            if table.shape[1] != len(limits):
                return None
            if not ((table == table.round()) & (table >= 0) & (table < limits)).all():
                return None
        x, bonds = nodes["x"].astype(np.int64), edges["edge_attr"][:, BOND].astype(np.int64)
        heavy = np.bincount(edge_index[0], minlength=len(x))
        # OGB's features have this layout too, but number elements and bond types otherwise.
        if not np.array_equal(x[:, DEGREE], heavy + x[:, HYDROGENS]) or (bonds == 0).any():
            return None
        return cls(x, np.bincount(edge_index[0], _ORDERS[bonds], len(x)), np.unique(bonds))

    def vocabulary(self, node_types: ndarray) -> tuple[list[str], list[int], list[str]]:
        """The symbol and charge of each node type, and the name of each edge type."""
        atoms = self.x[first_of_each(node_types)]
        charges = [x_map["formal_charge"][i] for i in atoms[:, CHARGE]]
        return (
            [chem.SYMBOLS[z] for z in atoms[:, ELEMENT]],
            charges,
            [_BONDS[k] for k in self.kinds],
        )

    def hydrogens(self, graphs: GraphSet) -> ndarray:
        """Each atom makes up for the bonds that it has gained or lost."""
        orders = np.repeat(_ORDERS[self.kinds[graphs.edge_types]], 2)
        valence = np.bincount(graphs.ends.ravel(), orders, len(graphs.node_rows))
        lost = np.trunc(self.valence[graphs.node_rows] - valence).astype(np.int64)
        return (self.x[graphs.node_rows, HYDROGENS] + lost).clip(0, len(x_map["num_hs"]) - 1)

    def rebuild(self, graphs: GraphSet, x: Tensor, edge_attr: Tensor, edges: ndarray) -> None:
        """`edges` gives the edge of `graphs` behind each row of `edge_attr`."""
        atoms = self.x[graphs.node_rows]
        atoms[:, HYDROGENS] = self.hydrogens(graphs)
        atoms[:, DEGREE] = (graphs.degrees + atoms[:, HYDROGENS]).clip(max=x_map["degree"][-1])
        atoms[:, IN_RING] = cycle_flags(graphs)[0]
        conjugated = np.zeros(len(graphs.ends), np.int64)
        conjugated[edges] = edge_attr[:, CONJUGATED].long().numpy()
        if chem.is_available():
            with chem.quiet():
                for i in range(len(graphs)):
                    self._perceive(graphs, i, atoms[graphs.node_span(i)], conjugated)
        x.copy_(torch.from_numpy(atoms))
        edge_attr[:, CONJUGATED] = torch.from_numpy(conjugated[edges]).to(edge_attr.dtype)

    def _perceive(self, graphs: GraphSet, i: int, atoms: ndarray, conjugated: ndarray) -> None:
        """Let RDKit set the columns that depend on more than an atom's own bonds."""
        _, ends, kinds = graphs.single(i)
        mol = chem.build(
            atoms[:, ELEMENT].tolist(),
            (atoms[:, CHARGE] + x_map["formal_charge"][0]).tolist(),
            atoms[:, HYDROGENS].tolist(),
            ends.tolist(),
            [_BONDS[kind] for kind in self.kinds[kinds].tolist()],
        )
        if mol is None or not chem.sanitise(mol):
            return
        atoms[:, CHIRALITY] = chem.true_chirality(mol, atoms[:, CHIRALITY].tolist())
        perceived = [mol.GetAtomWithIdx(index) for index in range(len(atoms))]
        atoms[:, HYBRID] = [x_map["hybridization"].index(chem.hybridisation(a)) for a in perceived]
        atoms[:, AROMATIC] = [atom.GetIsAromatic() for atom in perceived]
        bonds = (mol.GetBondWithIdx(index) for index in range(len(ends)))
        conjugated[graphs.edge_span(i)] = [bond.GetIsConjugated() for bond in bonds]
