"""Figures from *Global Meta-path-level Counterfactual Explanation for Heterogeneous Graph Neural
Networks by Path Exclusion* (anonymous, under review), in percent.

Its V (venue) is written C (conference) here. An edge type is its layer, receiver and sender.
"""

ACCURACY = {"dblp": 86.74, "imdb": 58.05, "movielens": 32.95}

# Table 1: (fidelity, sparsity), in the paper's order.
TABLE_1 = {
    "dblp": {
        "path": {
            "APCPA": (55.57, 96.20),
            "APCPT": (93.80, 91.68),
            "APCPC": (95.49, 99.99),
            "APTPC": (97.11, 99.94),
            "APAPA": (98.16, 99.97),
        },
        "edge": {
            "4 AP": (41.54, 18.36),
            "1 PA": (49.03, 90.77),
            "2 CP": (52.90, 80.11),
            "3 PC": (53.30, 72.36),
            "1 PT": (84.53, 81.87),
        },
        "node": {
            "4 P": (40.65, 18.36),
            "2 P": (40.65, 54.44),
            "3 C": (48.51, 72.36),
            "1 A": (50.63, 90.74),
            "4 A": (96.01, 18.36),
        },
        "attention": {
            "4 AP": (41.54, 18.36),
            "2 AP": (87.94, 99.49),
            "3 PA": (90.64, 81.77),
            "3 AP": (99.73, 99.50),
            "3 PC": (53.30, 72.36),
        },
    },
    "imdb": {
        "path": {
            "MDMDM": (98.54, 99.54),
            "MDMAM": (99.942, 90.89),
            "MAMDM": (99.885, 90.89),
            "MAMAM": (99.972, 67.74),
        },
        "edge": {
            "1 DM": (93.71, 89.01),
            "1 MD": (94.23, 93.59),
            "4 MD": (94.69, 84.80),
            "2 MD": (95.23, 97.59),
            "3 DM": (96.07, 84.80),
        },
        "node": {
            "2 M": (79.84, 68.27),
            "4 M": (87.84, 82.58),
            "3 M": (91.17, 27.24),
            "2 D": (91.37, 86.57),
            "1 M": (91.55, 32.33),
        },
        "attention": {
            "4 MA": (98.80, 32.63),
            "3 MA": (98.08, 88.81),
            "4 MD": (94.69, 84.80),
            "3 AM": (98.83, 43.82),
            "3 MD": (100.00, 97.59),
        },
    },
    "movielens": {
        "path": {"UMUMU": (35.19, 99.88), "MUMUM": (65.80, 68.78)},
        "edge": {
            "1 MU": (5.96, 93.70),
            "3 MU": (6.23, 76.52),
            "2 UM": (6.55, 76.52),
            "4 UM": (6.58, 93.70),
            "4 MU": (25.18, 36.82),
        },
        "node": {
            "1 M": (10.89, 8.68),
            "2 M": (22.10, 65.56),
            "4 M": (31.79, 65.56),
            "4 U": (36.52, 34.45),
            "1 U": (36.73, 36.73),
        },
        "attention": {
            "4 MU": (25.18, 36.82),
            "3 MU": (6.23, 76.52),
            "2 MU": (46.76, 54.00),
            "4 UM": (6.58, 93.70),
            "2 UM": (6.55, 76.52),
        },
    },
}

# Table 2: HAN's accuracy with all four paths, and (without the path, with it alone). The paper
# labels two of DBLP's single paths APTPV and APVPT, but gives them APAPA's and APTPA's fidelities.
HAN_WITH_ALL = {"dblp": 91.74, "imdb": 55.87}
TABLE_2 = {
    "dblp": {
        "APA": (91.28, 80.23),
        "APAPA": (91.13, 76.02),
        "APCPA": (79.86, 91.77),
        "APTPA": (91.10, 79.34),
    },
    "imdb": {
        "MDMDM": (55.69, 54.95),
        "MDMAM": (56.56, 50.55),
        "MAMDM": (55.12, 55.06),
        "MAMAM": (56.15, 49.80),
    },
}

# Appendix E.2: fidelity under GAT aggregation. APCPT and APCPC are given as "around 0.7".
GAT = {"dblp": {"APCPA": 44.60, "APCPT": 70, "APCPC": 70}, "imdb": {"MAMDM": 90.45}}
