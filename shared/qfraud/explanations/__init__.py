"""Why a transaction or an account scored as it did."""
