"""Draws molecules with RDKit, where it is installed."""

import io
from typing import Any

import numpy as np
from matplotlib.colors import to_rgb
from PIL import Image

from gnnscope.graphs import chem
from gnnscope.graphs.results import Legend, Sketch
from gnnscope.report.layout import ASPECT, Cell, turned_like
from gnnscope.report.style import BLUE, GREEN, HIGHLIGHT, INK, RED

_MOST_ATOMS = 300  # RDKit's layout is quadratic, and no larger molecule is legible in a gallery
_COLORS = {-1: GREEN, 0: INK, 1: INK, 6: INK, 7: BLUE, 8: RED, 16: "#9a6a00"}
_WIDTH, _HEIGHT = 170, round(170 * ASPECT)


def can_draw(legend: Legend, sketch: Sketch) -> bool:
    return (
        legend.atoms is not None
        and chem.is_available()
        and 0 < len(sketch.node_types) <= _MOST_ATOMS
        and chem.molecule(sketch, legend) is not None
    )


def as_svg(cell: Cell, legend: Legend) -> str:
    from rdkit.Chem.Draw import rdMolDraw2D

    return _draw(rdMolDraw2D.MolDraw2DSVG(_WIDTH, _HEIGHT), cell, legend, 1)


def as_pixels(cell: Cell, legend: Legend) -> np.ndarray:
    """Four pixels to the point: enough for print."""
    from rdkit.Chem.Draw import rdMolDraw2D

    drawer = rdMolDraw2D.MolDraw2DCairo(4 * _WIDTH, 4 * _HEIGHT)
    return np.asarray(Image.open(io.BytesIO(_draw(drawer, cell, legend, 4))))


def _draw(drawer: Any, cell: Cell, legend: Legend, scale: int) -> Any:
    sketch = cell.sketch
    assert sketch is not None
    options = drawer.drawOptions()
    options.clearBackground = options.prepareMolsBeforeDrawing = options.includeRadicals = False
    options.setAtomPalette({element: to_rgb(color) for element, color in _COLORS.items()})
    options.setHighlightColour(to_rgb(HIGHLIGHT))
    options.bondLineWidth = 1.3 * scale
    options.minFontSize, options.maxFontSize = 9 * scale, 18 * scale
    options.fixedBondLength = (42 if cell.is_motif else 30) * scale
    options.highlightRadius = 0.45
    with chem.quiet():
        mol = _laid_out(sketch, legend, cell.is_motif)
        if cell.like is not None and can_draw(legend, cell.like):
            reference = _laid_out(cell.like, legend).GetConformer().GetPositions()
            placed = mol.GetConformer().GetPositions()
            placed[:, :2] = turned_like(placed[:, :2], reference[:, :2])
            for atom, point in enumerate(placed.tolist()):
                mol.GetConformer().SetAtomPosition(atom, point)
        bonds = [mol.GetBondBetweenAtoms(*sketch.edges[e].tolist()) for e in sketch.marked_edges]
        drawer.DrawMolecule(
            mol,
            highlightAtoms=[int(node) for node in sketch.marked_nodes],
            highlightBonds=[bond.GetIdx() for bond in bonds],
        )
    drawer.FinishDrawing()
    return drawer.GetDrawingText()


def _laid_out(sketch: Sketch, legend: Legend, is_motif: bool = False) -> Any:
    from rdkit import Chem
    from rdkit.Chem.Draw import rdMolDraw2D

    mol = Chem.RWMol(chem.molecule(sketch, legend))
    # A motif is a part of a molecule: what fills its free valences is unknown.
    for atom in mol.GetAtoms() if is_motif else ():
        atom.SetNoImplicit(True)
        atom.SetProp("atomLabel", atom.GetSymbol())
    for bond in list(mol.GetBonds()):
        if bond.GetBondType() == Chem.BondType.UNSPECIFIED:
            mol.ReplaceBond(bond.GetIdx(), Chem.BondFromSmarts("~"))  # drawn dotted
    # A part or an invalid molecule keeps the dashed aromatic bonds that it was given.
    is_whole = sketch.smiles is not None and not is_motif
    return rdMolDraw2D.PrepareMolForDrawing(mol, kekulize=is_whole, addChiralHs=False)
