"""A real API server, etcd and StatefulSet controller on loopback. They admit pods, and run none."""

import json
import subprocess
from contextlib import ExitStack, contextmanager

from .connectors import identity
from .programs import free_port, program, wait_for


@contextmanager
def cluster(folder):
    """Yields `kubectl(*arguments)`, which returns the finished process."""
    keys, (store, peers, port) = identity(folder, "cluster"), (free_port() for _ in range(3))
    store, peers = f"http://127.0.0.1:{store}", f"http://127.0.0.1:{peers}"
    (folder / "tokens").write_text("test,test,1,system:masters\n")
    server = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(keys.cert)}
    config = {
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "test", "user": {"token": "test"}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    (folder / "kubeconfig").write_text(json.dumps(config))

    def kubectl(*arguments):
        command = [program("kubectl"), "--kubeconfig=kubeconfig", "--cache-dir=cache", *arguments]
        return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=60)

    with ExitStack() as stack:

        def start(name, **flags):
            command = [
                program(name),
                *(f"--{flag.replace('_', '-')}={value}" for flag, value in flags.items()),
            ]
            log = stack.enter_context((folder / f"{name}.log").open("w"))
            process = stack.enter_context(subprocess.Popen(command, cwd=folder, stderr=log))
            stack.callback(process.kill)

        start("etcd", listen_client_urls=store, advertise_client_urls=store, listen_peer_urls=peers)
        start(
            "kube-apiserver",
            etcd_servers=store,
            bind_address="127.0.0.1",
            advertise_address="127.0.0.1",
            secure_port=port,
            endpoint_reconciler_type="none",
            tls_cert_file=keys.cert,
            tls_private_key_file=keys.key,
            token_auth_file="tokens",
            service_account_issuer="test",
            service_account_key_file=keys.key,
            service_account_signing_key_file=keys.key,
        )
        wait_for(lambda: kubectl("get", "namespace", "default").returncode == 0, timeout=90)
        start(
            "kube-controller-manager",
            kubeconfig="kubeconfig",
            controllers="statefulset,serviceaccount",
            secure_port=0,
            leader_elect="false",
        )
        yield kubectl
