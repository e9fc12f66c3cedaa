"""The dashboard. It only ever reads run folders, so it can run in the server or beside it."""
