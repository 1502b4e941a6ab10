"""A connection to the Unix socket of a host's database is reported, as one to its port is."""
from harness import blocked

CONNECTS = "import socket\nfor path in {}: socket.socket(socket.AF_UNIX).connect_ex(path)"


def test_only_a_services_socket_outside_the_sandbox_is_reported(user):
    hosts = [f"/nonesuch/{name}" for name in (".s.PGSQL.5432", "mysqld.sock")]
    result = user.python(CONNECTS.format([*hosts, "/nonesuch/bus", "/job/redis.sock"]))
    assert (result["status"], blocked(result, "network")) == ("ok", hosts)
