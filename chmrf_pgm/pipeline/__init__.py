"""From an input file to a result folder: the front end, the fit, and the files that people look at."""
