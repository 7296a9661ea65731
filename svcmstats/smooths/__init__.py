"""What a curve is: its basis, penalties, null space and grid."""
