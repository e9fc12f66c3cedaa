from qfraud_client.upstream import build_upstream_client_app

app = build_upstream_client_app()
