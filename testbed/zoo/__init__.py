"""Runs the programs of tests/zoo in real pods, makes them stuck or busy, and notes the agent's diagnosis."""
