from qfraud_server.stock import build_stock_server_app

app = build_stock_server_app()
