"""The samplers behind `Gibbs`: one for any graph, and two fast ones for pairwise graphs."""
