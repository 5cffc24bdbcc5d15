"""A kernel as PTX of its own, for a real GPU that has the simulated one's addresses."""

from archsim.ptx.export.counting import Counting
from archsim.ptx.export.standalone import Exported, NotExportable, export

__all__ = ["Counting", "Exported", "NotExportable", "export"]
