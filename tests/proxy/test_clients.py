"""Clients that ignore the proxy variables, and what the caller is told when a client cannot get through."""
import shutil
from pathlib import Path

import pytest

from harness import batch, blocked, output_of
from proxy_flags import credential, trust
from registries import add_maven_artifact, add_npm_package
from web_server import Server

WENT_ROUND = "(allowed, but the client went round the proxy)"
JAVA = """
import java.net.*;
import java.net.http.*;
public class Get {
    public static void main(String[] urls) throws Exception {
        for (String url : urls) {
            System.out.println(new String(URI.create(url).toURL().openStream().readAllBytes()));
            HttpRequest request = HttpRequest.newBuilder(URI.create(url)).build();
            System.out.println(HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString()).body());
        }
    }
}"""
NODE = """
const get = url => new Promise((resolve, reject) => require(url.split(':')[0]).get(url, response => {
  let text = ''
  response.on('data', chunk => { text += chunk }).on('end', () => resolve(text))
}).on('error', reject))
const show = promise => promise.then(console.log, error => console.log((error.cause || error).message))
async function tryBoth (...urls) {
  for (const url of urls) {
    await show(fetch(url).then(response => response.text()))
    await show(get(url))
  }
}
"""
FOR_A_BUILD = ["-t", "110", "-m", "2G", "-s", "limits.processes=256"]


def with_program(user, name):
    """Gives the user the suite's own program of that name, so that the suite's PATH chooses the version."""
    if not (path := shutil.which(name, path=user.runtimes)):
        pytest.skip(f"{name} is not installed")
    user.env["PATH"] = f"{Path(path).parent}:{user.env['PATH']}"


@pytest.fixture
def protected(user, secure, certificates):
    """The URL of a server that needs the test's authority and a credential, and the flags. Java sends no dotless name."""
    host = f"127.0.0.1:{secure.port}"
    return f"https://{host}", [*credential(user, host), *trust(user, certificates), "-s", f"network.allow_internal={host}"]


@pytest.mark.slow
def test_java(user, plain, protected):
    url, flags = protected
    with_program(user, "java")
    user.write("p.ini", (user.folder / "p.ini").read_text().replace("extends = sh", "extends = java"))
    result = user.result(*flags, *plain.rule, *FOR_A_BUILD, user.write("Get.java", JAVA), f"{plain.url}/hello", f"{url}/protected")
    assert output_of(result).split() == ["hello"] * 2 + ["welcome"] * 2 and result["blocked"] == result["warnings"] == []


@pytest.mark.slow
def test_java_reaches_a_public_name_and_its_own_loopback(user, private_network):
    user.write("Get.java", JAVA)
    script = ("echo own > own; python3 -m http.server 8000 2>/dev/null >&2 & until curl -so /dev/null localhost:8000; do sleep .1; done;"
              "java Get.java https://api.test/hello http://localhost:8000/own;"
              "keytool -list -cacerts -storepass changeit | grep -c ^sbxrun-0")
    result = private_network(script, "allow=api.test:443", flags=["-i", "Get.java", *FOR_A_BUILD])["result"]
    assert output_of(result).split() == ["hello", "hello", "own", "own", "1"] and result["warnings"] == []


@pytest.mark.slow
def test_java_under_gvisor(with_isolation, user, protected):
    url, flags = protected
    user.write("Get.java", JAVA)
    (caller := with_isolation("gvisor")).env.update(user.env)
    result = caller.result(*flags, *FOR_A_BUILD, "-i", "Get.java", "-x", "java", "Get.java", f"{url}/protected")
    assert output_of(result).split() == ["welcome"] * 2


@pytest.mark.slow
def test_java_at_localhost_which_it_leaves_out_of_its_hello(user, secure, certificates):
    result = user.result(*secure.rule, *trust(user, certificates), *FOR_A_BUILD, user.write("Get.java", JAVA), f"{secure.url}/hello")
    assert output_of(result).split() == ["hello"] * 2


@pytest.mark.slow
def test_maven(user, secure, protected, tmp_path):
    url, flags = protected
    with_program(user, "mvn")
    add_maven_artifact(tmp_path)
    user.write("project/pom.xml", f"""<project><modelVersion>4.0.0</modelVersion><artifactId>app</artifactId>
        <parent><groupId>example</groupId><artifactId>tiny</artifactId><version>1</version><relativePath/></parent>
        <repositories><repository><id>central</id><url>{url}</url></repository></repositories></project>""")
    result = user.result(*flags, *FOR_A_BUILD, "-C", "project", "-x", "mvn", "-B", "validate")
    assert result["status"] == "ok" and "Picked up" not in result["stderr"], result
    assert {request["headers"]["Authorization"] for request in secure.seen} == {Server.token}


@pytest.mark.slow
def test_gradle(user, secure, protected, tmp_path):
    url, flags = protected
    with_program(user, "gradle")
    add_maven_artifact(tmp_path)
    user.write("project/build.gradle", f"""repositories {{ maven {{ url = '{url}' }} }}
        configurations {{ wanted }}
        dependencies {{ wanted 'example:tiny:1@pom' }}
        println configurations.wanted.singleFile.name""")
    result = user.result(*flags, *FOR_A_BUILD, "-C", "project", "-x", "gradle", "-q", "help")
    assert result["status"] == "ok" and "tiny-1.pom" in result["stdout"] and "Picked up" not in result["stderr"], result
    assert {request["headers"]["Authorization"] for request in secure.seen} == {Server.token}


def node(user, code, *flags):
    with_program(user, "node")
    return user.result("-t", "30", *flags, "-x", "node", "-e", NODE + code)


@pytest.mark.runtimes
def test_node(user, plain, protected):
    url, flags = protected
    result = node(user, f"tryBoth('{plain.url}/hello', '{url}/protected')", *flags, *plain.rule)
    assert output_of(result).split() == ["hello"] * 2 + ["welcome"] * 2 and result["blocked"] == []


@pytest.mark.runtimes
def test_node_gets_large_responses_and_a_refusal(user, plain):
    code = f"""(async () => {{
      for (let i = 0; i < 2; i++) console.log((await get('{plain.url}/zeros/3000000')).length)
      console.log((await (await fetch('{plain.url}/zeros/3000000', {{ method: 'POST', body: 'sent' }})).text()).length)
      await show(get('https://api.test'))
    }})()"""
    *lengths, refusal = output_of(node(user, code, *plain.rule)).splitlines()
    assert lengths == ["3000000"] * 3 and "getaddrinfo" in refusal and plain.seen[-1]["body"] == b"sent"


@pytest.mark.runtimes
def test_node_verifies_the_server_and_is_refused_other_hosts(user, secure):
    result = node(user, f"tryBoth('{secure.url}/hello', 'https://api.test/hello')", *secure.rule)
    assert output_of(result).count("certificate") >= 2 and secure.seen == []
    assert blocked(result, "network") == ["api.test"]


@pytest.mark.runtimes
def test_node_keeps_its_own_loopback_and_options(user):
    code = """const server = require('http').createServer((_, response) => response.end(process.title)).listen(8000, async () => {
      await tryBoth('http://localhost:8000', 'http://127.0.0.1:8000')
      process.exit()
    })"""
    result = node(user, code, "-s", "network.allow=api.test:443", "-e", "NODE_OPTIONS=--title=own")
    assert output_of(result).split() == ["own"] * 4 and result["network"] == []


@pytest.mark.runtimes
def test_node_with_its_own_agent_and_a_public_name(user, private_network):
    with_program(user, "node")
    user.write("get.js", NODE + """class Own extends require('http').Agent {
      createConnection (options) { return require('net').connect(options) }
    }
    tryBoth('https://files.example.test/hello').then(() =>
      require('http').get('http://api.test/hello', { agent: new Own() }, response => response.pipe(process.stdout)))""")
    result = private_network("node get.js", "allow=api.test:80", "allow=*.example.test:443", flags=["-i", "get.js", "--tool", "node"])
    assert output_of(result["result"]).split() == ["hello"] * 3


@pytest.mark.runtimes
def test_node_that_was_started_ahead(user, plain):
    [result], _ = batch(user, [{"code": NODE + f"tryBoth('{plain.url}/hello')"}], "-p", "node", "-s", "run.preload=fs", *plain.rule)
    assert result["stdout"].split() == ["hello"] * 2


def test_no_rule_means_nothing_for_clients(user, plain):
    def traces(*flags):
        text = user.run(*flags, "-p", "sh", "--explain").stdout
        return [word in text for word in ("PIP_BREAK", "sandbox/.local/bin", ".keep")]

    assert not any(traces()) and all(traces(*plain.rule))


def test_address_that_needs_the_http_proxy_is_named(make_caller):
    # Nothing is sent: under Landlock the job has no internet socket.
    result = make_caller("user-landlock").sh("curl -s --noproxy '*' 198.51.100.2", "--allow", "198.51.100.2:80")
    assert blocked(result, "network") == [f"198.51.100.2:80 {WENT_ROUND}"]
    assert "plain TCP to it needs run.isolation = namespace" in result["warnings"][0]


@pytest.mark.parametrize("key, value, budget", [("max_requests", "1", "1 request"), ("max_bytes", "1K", "1K")])
def test_spent_budget_is_said_although_the_job_hides_it(user, plain, key, value, budget):
    # The other hosts fill the list of what was blocked.
    script = f"curl -s 'http://host[1-40].test' {plain.url}/hello {plain.url}/zeros/5000 >/dev/null; true"
    flags = [*plain.via_proxy, "-s", f"network.{key}={value}"]
    warning = f"the network budget of {budget} ran out; raise network.{key}"
    done = user.run("-p", "sh", *flags, "-c", script)
    assert (done.returncode, done.stderr.splitlines()[-1]) == (0, f"sbxrun: {warning}")
    assert user.sh(script, *flags)["warnings"] == [warning] and user.sh(script, *plain.rule)["warnings"] == []


@pytest.mark.slow
def test_npm_install_past_the_default_budget(user, plain, tmp_path):
    names = [f"tiny{index}" for index in range(60)]
    for name in names:
        add_npm_package(tmp_path, plain.url, name)
    script = f"npm install --silent --no-audit --no-update-notifier --registry {plain.url} {' '.join(names)} && node -r tiny59 -e 0"
    done = user.run("-p", "sh", *FOR_A_BUILD, *plain.via_proxy, "-c", script)
    assert done.returncode != 0 and "budget of 100 requests ran out; raise network.max_requests" in done.stderr
    assert output_of(user.sh(script, *FOR_A_BUILD, *plain.rule, "-s", "network.max_requests=200")) == "tiny59"
    assert output_of(user.result("-p", "ci", *plain.via_proxy, "-c", script)) == "tiny59"
