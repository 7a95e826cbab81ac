"""Why a model answers as it does, and which rows deserve a look."""
