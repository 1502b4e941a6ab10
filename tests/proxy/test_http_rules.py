"""What RFC 9110 and RFC 9112 require of a proxy."""
import ast
import urllib.parse

from harness import output_of
from proxy_flags import RAW, credential, trust
from web_server import Server


def answers(user, server, *requests):
    code = RAW + f"print([ask(request.encode()).decode() for request in {requests!r}])"
    return ast.literal_eval(output_of(user.python(code, *server.rule)))


def relayed(user, server, *responses, version="1.1"):
    """What the job gets when the server sends these responses."""
    return answers(user, server, *(f"GET {server.url}/raw/{urllib.parse.quote(text, safe='')} HTTP/{version}\r\n\r\n"
                                   for text in responses))


def test_request_headers_that_connection_names_are_dropped(user, plain):
    answers(user, plain, f"POST {plain.url}/hello HTTP/1.1\r\nOne: 1\r\nConnection: ONE ,,\tcontent-length\r\nConnection: two, host\r\n"
                         "Two: 2\r\nTwofold: kept\r\nContent-Length: 2\r\n\r\nab")
    [seen] = plain.seen
    assert seen["body"] == b"ab" and dict(seen["headers"]) == {
        "Host": plain.host, "Twofold": "kept", "Via": "1.1 sbxrun", "Content-Length": "2", "Connection": "close"}


def test_response_headers_that_connection_names_are_dropped(user, plain):
    assert relayed(user, plain, "HTTP/1.1 200 OK\r\nDate: d\r\nConnection: one, Transfer-Encoding\r\nOne: 1\r\nKept : yes\r\n"
                                "Transfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n") == [
        "HTTP/1.1 200 OK\r\nDate: d\r\nKept: yes\r\nVia: 1.1 sbxrun\r\nTransfer-Encoding: chunked\r\nConnection: close\r\n\r\n"
        "2\r\nok\r\n0\r\n\r\n"]


def test_connection_cannot_remove_a_credential(user, secure, certificates):
    flags = [*secure.rule, *trust(user, certificates), *credential(user, secure.host)]
    assert output_of(user.sh(f"curl -s -H 'Connection: authorization, accept-encoding' {secure.url}/protected", *flags)) == "welcome"
    headers = secure.seen[0]["headers"]
    assert (headers["Authorization"], headers["Accept-Encoding"], headers["Connection"]) == (Server.token, "identity", "close")


def test_a_few_empty_lines_before_a_request_are_ignored(user, plain):
    starts = "\r\n", "\r\n" * 8, "\r\n" * 9, "\n", " \r\n"
    got = answers(user, plain, *(f"{start}GET {plain.url}/hello HTTP/1.1\r\n\r\n" for start in starts))
    assert [answer.split()[1] for answer in got] == ["200", "200", "400", "400", "400"]


def test_interim_responses_and_chunks_reach_only_a_client_that_knows_them(user, plain):
    response = "HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 200\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n"
    [new], [old] = (relayed(user, plain, response, version=version) for version in ("1.1", "1.0"))
    assert new.startswith("HTTP/1.1 103 Early Hints\r\nLink: </a>\r\nVia: 1.1 sbxrun\r\n\r\nHTTP/1.1 200 \r\nDate: ")
    assert old.startswith("HTTP/1.1 200 \r\n") and old.endswith(" GMT\r\nVia: 1.1 sbxrun\r\nConnection: close\r\n\r\nok")
    assert plain.seen[1]["line"].endswith(" HTTP/1.1") and plain.seen[1]["headers"]["Via"] == "1.0 sbxrun"


def test_invalid_responses_get_502(user, plain):
    heads = ["HTTP/1.1 200x", "HTTP/1.1 099 Low", "HTTP/1.x 200 OK", "HTTP/1.1 101 Switching Protocols\r\n\r\nHTTP/1.1 200 OK",
             "HTTP/1.0 200 OK\r\nTransfer-Encoding: chunked", "HTTP/1.1 200 OK\r\nA: b\r\n c: d",
             "HTTP/1.1 200 OK\r\nContent-Length : 5\r\nTransfer-Encoding: chunked"]
    assert [answer.split()[1] for answer in relayed(user, plain, *(f"{head}\r\n\r\n0\r\n\r\n" for head in heads))] == ["502"] * len(heads)


def test_max_forwards_and_options_for_the_whole_server(user, plain):
    got = answers(user, plain, *(f"{method} {plain.url}{path} HTTP/1.1\r\nMax-Forwards: {count}\r\n\r\n" for method, path, count in [
        ("OPTIONS", "/hello", 0), ("TRACE", "/hello", 0), ("OPTIONS", "", 3), ("GET", "/hello", 0)]))
    assert [answer.split()[1] for answer in got[:2]] == ["200", "501"]
    assert [(seen["line"], seen["headers"]["Max-Forwards"]) for seen in plain.seen] == [
        ("OPTIONS * HTTP/1.1", "2"), ("GET /hello HTTP/1.1", "0")]


def test_no_body_where_none_is_allowed(user, plain):
    [refusal] = answers(user, plain, "HEAD http://api.test/ HTTP/1.1\r\n\r\n")
    assert refusal.startswith("HTTP/1.1 403 ") and refusal.endswith("\r\n\r\n")
    assert "Content-Length" not in relayed(user, plain, "HTTP/1.1 204 No Content\r\nContent-Length: 2\r\n\r\nok")[0]
