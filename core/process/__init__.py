"""A model in the engineer's terms: gain, time constant and dead time, stability margins, and exports.

forms                       the simple plants, and their sampled responses
element                     what a statistic shows of one input's path to one output
descent, guesses, search    the best shape of each form
fit, fitting                how well a form fits, and which is the simplest that does
terms, margins, export      what users are told of it
moves, change, reference    what has changed, in the words of a drift alarm
"""
