"""Every way in which the host comes to a value that the real GPU has just computed."""

import copy
import io
import pickle
import sys
import threading
import warnings

import torch

torch.manual_seed(0)


def fresh():
    return (torch.arange(6.0, device="cuda") + 1).view(2, 3) * 2


def two():
    return torch.ones((), dtype=torch.long, device="cuda") + 1


def saved(tensor):
    file = io.BytesIO()
    torch.save(tensor, file)
    file.seek(0)
    return torch.load(file)


if sys.argv[1:] == ["fail"]:
    table = torch.ones(4, 2, device="cuda")
    for row in (1, 9):
        found = torch.nn.functional.embedding(torch.tensor([row], device="cuda"), table) * 2
    print(found.sum().item())

host = torch.arange(6.0)
print(
    fresh(), f"{fresh()} {fresh()[0, 1]:.1f}", fresh().tolist(), fresh().cpu().numpy(), float(fresh()[1, 1])
)
print(
    saved(fresh()), pickle.loads(pickle.dumps(fresh())), copy.deepcopy(fresh()), torch.tensor([two(), two()])
)
print(host[: two()], host.view(two(), -1), host.split(two()), fresh().narrow(1, two(), 1), torch.zeros(two()))
print(fresh().size(two() - 1), torch.empty(2, 3).copy_(fresh()), list(range(two())), fresh()[fresh() > 5])
print(torch.ones(2).new_tensor([two()]), fresh().resize_(2, 2), fresh().t().contiguous(), fresh().unique())

print(
    torch.Tensor([fresh().sum()]), torch.LongTensor([two()]), fresh().new([two()]), torch.asarray(obj=[two()])
)
print(fresh()[:, [two(), two() - 1]], fresh().untyped_storage().tolist()[:4], fresh().storage().tolist())
print(*(torch.full((2,), value, device="cuda") for value in (1, True, 1.0)))
with warnings.catch_warnings(action="ignore"):
    print(torch.add(fresh(), 1, out=fresh()[0].clone()), two())
for sign in (1, -1, 1):
    try:
        print(torch.linalg.cholesky(sign * torch.eye(2, device="cuda")))
    except torch.linalg.LinAlgError:
        print("not definite")
statistics = [torch.zeros(3).cuda() for _ in range(2)]
torch.batch_norm_update_stats(fresh(), *statistics, 0.5)
print(statistics)

changed = fresh()
changed[0].copy_(host[:3])
changed += 1
changed[1, :2].uniform_()
host[: two()] = changed[1, 2]
torch.add(changed, 1, out=changed)
print(changed * 2, host, torch.mul(changed, 3, out=torch.empty(0, device="cuda")), changed.to_sparse().sum())
print(
    changed[host.argsort()[:2] % 2],
    torch.arange(0.0, 2.5, 0.7, device="cuda"),
    torch.arange(0.0, 3.5, 0.7, device="cuda"),
)

norm = torch.nn.BatchNorm1d(3).cuda()
norm(fresh())
print(norm.running_mean, norm.num_batches_tracked)

thread = threading.Thread(target=lambda: print(changed.mul_(2) + fresh()))
thread.start()
thread.join()

query, key = (torch.randn(1, heads, 5, 8).cuda().requires_grad_() for heads in (4, 2))
out = torch.nn.functional.scaled_dot_product_attention(query, key, key, is_causal=True, enable_gqa=True)
out.square().sum().backward()
print(*(f"{each.abs().sum():.2f}" for each in (out, query.grad, key.grad)))
try:
    fresh() @ fresh()
except RuntimeError as error:
    print(error)
