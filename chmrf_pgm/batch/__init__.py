"""Many inputs at once, on Dask: a folder for each, no work done twice, and no bad input stops the rest."""
