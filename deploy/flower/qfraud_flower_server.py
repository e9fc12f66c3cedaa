from qfraud_server.upstream import build_upstream_server_app

app = build_upstream_server_app()
