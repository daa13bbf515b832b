"""The two forms of GeoMoE, with their gate and their experts, and the boosted trees beside them."""
