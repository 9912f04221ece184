"""Counting the operations that PyTorch runs, and those of them that would make the host wait for a GPU."""

from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.gpu.tape import reads_on_the_host


class OperationCounter(TorchDispatchMode):
    operations = host_reads = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.operations += operation.namespace != "prim" and not operation.is_view
        self.host_reads += reads_on_the_host(operation)
        return operation(*args, **(kwargs or {}))
