"""The default method: the graph of the paper's section 3, with one score to climb.

Read ``model`` first: it builds the graph. ``scale``, ``appearance`` and ``evidence`` measure what goes into
it, ``start`` finds first labels, ``solve`` runs the engines, and ``gallery`` adds named stills. ``training``
learns the weights from labelled scenes, and ``tuning`` fits beta and gamma to one video.
"""
