"""The colours that every plot shares."""

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#F0E442")
POINTS, ACCENT = PALETTE[:2]
INK, MUTED, GRID = "#222222", "#777777", "#E8E8E8"
