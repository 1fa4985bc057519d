from importlib.util import find_spec

# These run only in the pinned GPU environment, where test_environment.py starts them.
collect_ignore_glob = [] if find_spec("vllm") else ["test_inside_*.py"]
