# The defaults: sparse n-grams, and small models on comparison features. Runs on a CPU and downloads nothing.
roles: compact
