"""Any model of several objectives, seen as a model of one score: their sum, each at its scale and price."""
