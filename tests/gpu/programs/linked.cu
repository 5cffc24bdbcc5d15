// Every launch follows pointers that are stored in data: between allocations, to variables and to functions.
#include <cstdio>
#include <vector>

constexpr int kLists = 256, kDepth = 6, kRounds = 4;

struct Node {
  Node* next;
  unsigned* total;
  const unsigned* factor;
  unsigned (*change)(unsigned);
  unsigned value;
};

__device__ unsigned totals[kLists];
__device__ Node* heads;
__constant__ unsigned factors[2];
__constant__ unsigned offset = 7;

__device__ unsigned mix(unsigned value) { return value * 2654435761u >> 3; }
__device__ unsigned turn(unsigned value) { return value << 5 | value >> 27; }

__global__ void adorn() {
  const int list = blockIdx.x * blockDim.x + threadIdx.x;
  for (Node* node = heads + list; node; node = node->next) {
    node->total = &totals[(list * 7 + 1) % kLists];
    node->factor = &factors[node->value % 2];
    node->change = node->value % 3 ? mix : turn;
  }
}

__global__ void walk() {
  for (Node* node = heads + blockIdx.x * blockDim.x + threadIdx.x; node; node = node->next) {
    node->value = node->change(node->value) * *node->factor + offset;
    *node->total += node->value;
  }
}

// Moves each list's second node to its end.
__global__ void rotate() {
  Node *head = heads + blockIdx.x * blockDim.x + threadIdx.x, *moved = head->next, *last = moved;
  while (last->next) last = last->next;
  head->next = moved->next, last->next = moved, moved->next = nullptr;
}

int main() {
  Node* level = nullptr;
  for (int depth = 0; depth < kDepth; ++depth) {
    std::vector<Node> nodes(kLists);
    for (int i = 0; i < kLists; ++i)
      nodes[i] = {level ? level + (i * 5 + 3) % kLists : nullptr, {}, {}, {}, unsigned(i * kDepth + depth)};
    cudaMalloc(&level, sizeof(Node) * kLists);
    cudaMemcpy(level, nodes.data(), sizeof(Node) * kLists, cudaMemcpyHostToDevice);
  }
  cudaMemcpyToSymbol(heads, &level, sizeof level);
  adorn<<<kLists / 64, 64>>>();
  for (unsigned round = 0; round < kRounds; ++round) {
    const unsigned given[] = {3 + 2 * round, 11 + 4 * round};
    cudaMemcpyToSymbol(factors, given, sizeof given);
    cudaMemcpyToSymbol(offset, &round, sizeof round);
    walk<<<kLists / 64, 64>>>();
    rotate<<<kLists / 64, 64>>>();
    walk<<<kLists / 64, 64>>>();
  }
  unsigned found[kLists], checksum = 0;
  const cudaError_t status = cudaMemcpyFromSymbol(found, totals, sizeof found);
  for (unsigned total : found) checksum = checksum * 31 + total;
  std::printf("%s, checksum %08x\n", cudaGetErrorName(status), checksum);
}
