"""One secure sum on the in-process grid, among banks that hold no data."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from flwr.app import ConfigRecord, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp

from qfraud.federation import wire
from qfraud.federation.events import Events
from qfraud_client.app import hiding_errors
from qfraud_lab.grid import _ThreadGrid
from qfraud_server.roll_call import RollCall
from qfraud_server.secure_aggregation import Journal, SecureAggregation, SumRequest
from qfraud_server.settings import Attendance

DEAL, SUM, UNMASK = map(wire.query_type, (wire.DEAL_ACTION, wire.SUM_ACTION, wire.UNMASK_ACTION))


def counting_bank(name, masking, on_error=print):
    """It answers with a 1, and the number of banks that it takes to be in the sum."""
    app = ClientApp(mods=[hiding_errors(on_error)])
    masking.serve(app)

    @app.query(wire.SUM_ACTION)
    def answer(message, context):
        values = np.array([1.0, len(masking.peers(message.content))])
        masked = masking.masked(values, message.content, None)
        return Message(wire.signed(masked, name), reply_to=message)

    return app


class OneSum(Journal):
    def __init__(self, stored=None, on_end=lambda: None, **attendance):
        self._stored, self._on_end, self._attendance = stored, on_end, attendance

    def sum_for(self, request):
        return self._stored

    def among(self, apps):
        server, totals = ServerApp(), []
        attendance = Attendance(clients=len(apps), patience=0, **self._attendance)

        @server.main()
        def main(grid, context):
            content = RecordDict({wire.CONFIG: ConfigRecord()})
            sums = SecureAggregation(RollCall(grid, attendance, Events()), self)
            totals.append(sums.total(SumRequest("the sum", SUM, content, 2, lambda values: None)))

        with ThreadPoolExecutor(2) as pool:
            try:
                _ThreadGrid(apps, pool).serve(server)
            finally:
                self._on_end()
        return totals[0]
