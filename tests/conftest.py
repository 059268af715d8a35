"""Settings for every test: repeatable examples, and no look-up of cloud credentials."""

import os

import hypothesis

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # As the command line does.

hypothesis.settings.register_profile("qgt", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("qgt")
