import json

import pytest


@pytest.fixture(scope="session")
def probe_results():
    return {}


@pytest.fixture
def probe(request, probe_results):
    """Give the JSON that a command prints. It runs once, however many tests ask."""

    def results_of(command, **options):
        if command not in probe_results:
            cluster = request.getfixturevalue("fault_cluster")
            cluster.upload("probes")
            probe_results[command] = cluster.run(command, timeout=180, **options)
        result = probe_results[command]
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    return results_of
