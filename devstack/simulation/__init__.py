"""An in-memory AWS, scripted workers and a fake vLLM, for tests and benchmarks.

The in-memory AWS is for runs that moto is too slow for. It supports only the calls that our functions make.
"""
