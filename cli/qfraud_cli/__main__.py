from qfraud_cli.main import run

run()
