"""Imports every module of the generated client, and prints its name."""

import importlib
import pkgutil

import mergeq_client

for module in pkgutil.walk_packages(mergeq_client.__path__, "mergeq_client."):
    importlib.import_module(module.name)
    if not module.ispkg:
        print(module.name.rpartition(".")[2])
