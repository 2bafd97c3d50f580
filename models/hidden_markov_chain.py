"""A hidden Markov chain: when was the casino using its loaded die?

On a chain, the junction tree is the forward-backward algorithm and Viterbi's in one.
"""

import numpy as np

import chmrf_pgm as pgm

LENGTH = 1000
SWITCH = np.array([[0.97, 0.03], [0.05, 0.95]])
FACES = np.array([[1 / 6] * 6, [0.08] * 5 + [0.6]])

graph = pgm.FactorGraph()
die = graph.variables("die", LENGTH, states=["fair", "loaded"])
roll = graph.variables("roll", LENGTH, states=6)
graph.add(pgm.Unary(die[0], np.log([0.5, 0.5])))
graph.add(pgm.Table([die[:-1], die[1:]], np.log(SWITCH)), pgm.Table([die, roll], np.log(FACES)))

# The same graph first invents an evening at the casino, and then explains it.
evening = pgm.infer(graph, pgm.JunctionTree(samples=1)).samples
used, rolls = evening["die"][0], evening["roll"][0]
result = pgm.infer(graph.condition(roll=rolls), pgm.JunctionTree())

print("rolls  ", "".join(map(str, rolls[:100] + 1)))
for name, dice in (("truth  ", used), ("Viterbi", result.assignment["die"])):
    print(name, "".join(".L"[state] for state in dice[:100]))
alone, together = ((rolls == 5) == used).mean(), (result.marginals["die"].argmax(axis=1) == used).mean()
print(f"Dice right: {alone:.1%} from each roll alone, {together:.1%} from the whole chain.")
assert result.exact and together > alone + 0.05
