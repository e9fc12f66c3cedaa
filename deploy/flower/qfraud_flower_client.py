from qfraud_client.stock import build_stock_client_app

app = build_stock_client_app()
