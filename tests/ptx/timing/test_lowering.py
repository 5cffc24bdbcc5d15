"""PTX becomes the operations that ptxas would emit."""

from collections import Counter

import pytest

from archsim.config import load_config
from archsim.errors import ArchsimError
from archsim.ptx.linker import Image
from archsim.ptx.program import Program
from archsim.ptx.timing import cost_of, lower, scheduling, segment_costs, with_spills

KERNEL = """
.version 8.0
.target sm_89
.address_size 64
.const .align 4 .b8 table[64];
.visible .entry probe(.param .u64 pointer, .param .u32 count) {{
  .reg .pred %p<9>;
  .reg .b32 %r<40>;
  .reg .f32 %f<40>;
  .reg .f64 %d<9>;
  .reg .b64 %a<20>;
  .shared .align 16 .b8 tile[4096];
  ld.param.u64 %a0, [pointer];
  cvta.to.global.u64 %a1, %a0;
  mov.u32 %r1, %tid.x;
  {body}
  ret;
}}
"""
LOAD_TWO = "ld.global.f32 %f1, [%a1]; ld.global.f32 %f2, [%a1+4];"
STORE = "st.global.f32 [%a1], %f9;"
A100 = load_config("a100").gpu


def program_of(body):
    image = Image([KERNEL.format(body=body)], "probe.ptx")
    return Program(image, image.units[0].functions["probe"])


def operations(body):
    """Without the read of the thread's index, and the return."""
    every = [operation for segment in lower(program_of(body)).segments for operation in segment.operations]
    return [operation for operation in every[:-1] if operation.instruction.line != 15]


def units(body):
    return [operation.unit for operation in operations(body) if not operation.is_access]


def accesses(body):
    return [operation for operation in operations(body) if operation.is_access]


def test_parameters_constants_and_moves_become_operands_but_still_count_as_instructions():
    body = "ld.const.f32 %f1, [table+8]; mov.f32 %f2, %f1; neg.f32 %f9, %f2;" + STORE
    (segment,) = lower(program_of(body)).segments
    assert [operation.instruction.opcode for operation in segment.operations] == ["st", "ret"]
    assert (segment.instructions, segment.records, segment.operations[0].record) == (8, 2, 1)


def test_a_constant_with_a_computed_address_is_loaded():
    (load, _) = accesses("cvt.u64.u32 %a2, %r1; ld.const.f32 %f9, [%a2];" + STORE)
    assert (load.kind, load.space) == ("load", "constant")


@pytest.mark.parametrize(("rounding", "count"), [("", 1), (".rn", 2)])
def test_a_product_and_a_sum_fuse_unless_they_name_their_rounding(rounding, count):
    body = f"{LOAD_TWO} mul{rounding}.f32 %f3, %f1, %f2; add{rounding}.f32 %f9, %f3, %f1; {STORE}"
    assert units(body) == ["fp32"] * count


def test_a_product_that_is_needed_by_itself_stays():
    body = f"{LOAD_TWO} mul.f32 %f3, %f1, %f2; add.f32 %f9, %f3, %f1; {STORE} st.global.f32 [%a1+4], %f3;"
    assert units(body) == ["fp32"] * 2


@pytest.mark.parametrize(
    "scaling", ["mul.wide.s32 %a3, %r1, 4;", "cvt.s64.s32 %a2, %r1; shl.b64 %a3, %a2, 2;"]
)
def test_indexing_an_array_is_one_multiply_add(scaling):
    body = scaling + "add.s64 %a4, %a1, %a3; add.s64 %a5, %a4, 64; ld.global.f32 %f9, [%a5];" + STORE
    assert units(body) == ["fp32"]


def test_indexing_shared_memory_is_part_of_the_access():
    assert (
        units("shl.b32 %r2, %r1, 2; mov.u32 %r3, tile; add.s32 %r4, %r3, %r2; st.shared.u32 [%r4], %r1;")
        == []
    )


def test_long_integers_and_division_take_several_operations():
    def cost(instruction):
        return units(
            f"ld.global.v2.u64 {{%a2, %a3}}, [%a1]; {instruction} %a4, %a2, %a3; st.global.u64 [%a1], %a4;"
        )

    assert cost("add.s64") == cost("xor.b64") == ["int32"] * 2
    assert len(cost("mul.lo.s64")) == 4
    assert len(cost("div.s64")) > 50
    exact, rough = (
        units(f"{LOAD_TWO} div.{mode}.f32 %f9, %f1, %f2; {STORE}") for mode in ("rn", "approx.ftz")
    )
    assert (exact.count("fp32"), rough) == (5, ["special", "fp32"])


def test_what_nothing_reads_is_dropped_unless_it_is_volatile():
    (kept,) = operations("ld.global.f32 %f1, [%a1]; sqrt.rn.f32 %f2, %f1; ld.volatile.global.f32 %f3, [%a1];")
    assert kept.instruction.has("volatile")


def test_a_vector_load_is_one_operation_with_one_entry_in_the_scoreboard():
    load, store = operations("ld.global.v4.f32 {%f1,%f2,%f3,%f4}, [%a1]; st.global.v2.f32 [%a1], {%f1,%f4};")
    assert (load.width, len(load.writes), store.reads) == (16, 1, load.writes)


def row_sum(shift, between=""):
    loads = [f"ld.shared.f32 %f{index + 1}, [%r4+{4 * index}];" for index in range(4)]
    return (
        f"shl.b32 %r2, %r1, {shift}; mov.u32 %r3, tile; add.s32 %r4, %r3, %r2;"
        f"{loads[1]} {loads[0]} {between} {loads[2]} {loads[3]}"
        f"fma.rn.f32 %f5, %f1, %f2, %f3; add.f32 %f9, %f5, %f4; {STORE}"
    )


@pytest.mark.parametrize(("shift", "widths"), [(4, [16]), (3, [8, 8]), (2, [4] * 4)])
def test_neighbouring_shared_loads_widen_as_far_as_their_alignment_is_known(shift, widths):
    assert [access.width for access in accesses(row_sum(shift)) if access.space == "shared"] == widths


def test_a_widened_load_takes_the_record_of_its_lowest_address_and_stops_at_a_store():
    loads = [access for access in accesses(row_sum(4, "st.shared.u32 [%r1], %r1;")) if access.kind == "load"]
    assert [(load.width, load.record) for load in loads] == [(8, 1), (8, 3)]


@pytest.mark.parametrize(
    ("store", "load", "hoisted"),
    [
        ("st.shared.f32 [%r1]", "ld.global.f32 %f9, [%a1+8]", True),
        ("st.global.f32 [%a1+4]", "ld.global.f32 %f9, [%a1+8]", True),
        ("st.global.f32 [%a1+8]", "ld.global.f32 %f9, [%a1+8]", False),
        ("st.global.f32 [%a2]", "ld.global.f32 %f9, [%a1+8]", False),
        ("st.global.f32 [%a2]", "ld.global.nc.f32 %f9, [%a1+8]", True),
        ("st.f32 [%a2]", "ld.shared.f32 %f9, [tile]", False),
    ],
)
def test_a_load_rises_above_a_store_that_cannot_alias_it(store, load, hoisted):
    body = f"cvt.u64.u32 %a2, %r1; ld.global.f32 %f1, [%a1]; {store}, %f1; {load}; {STORE}"
    records = [access.record for access in accesses(body)]
    assert (records.index(2) < records.index(1)) == hoisted


def test_a_value_reaches_its_users_through_copies_and_across_blocks():
    body = """
        ld.global.f32 %f1, [%a1]; mov.f32 %f2, %f1; setp.eq.u32 %p1, %r1, 0; @%p1 bra SKIP;
        sin.approx.f32 %f3, %f2; st.shared.f32 [tile], %f3;
        SKIP: mov.f32 %f9, %f2;"""
    every = operations(body + STORE)
    load, *others, store = every if every[0].is_access else every[1:]
    assert store.reads == load.writes
    assert all(operation.writes != load.writes for operation in others)


def test_a_prefetched_value_does_not_delay_the_use_of_the_last_one():
    body = """
        mov.f32 %f1, 0f00000000;
        LOOP: ld.global.nc.f32 %f2, [%a1]; st.shared.f32 [tile], %f1; mov.f32 %f1, %f2;
        setp.eq.u32 %p1, %r1, 0; @%p1 bra LOOP;"""
    load, store = sorted(accesses(body), key=lambda access: access.record)
    assert not set(store.reads) & set(load.writes)
    assert any((o.reads, o.writes) == (load.writes, store.reads) for o in operations(body))


@pytest.mark.parametrize(
    ("pragma", "step", "delay"), [("", "1", 2), ('.pragma "nounroll";\n', "1", 8), ("", "%r1", 8)]
)
def test_a_short_counted_loop_pays_for_one_jump_in_four_unless_it_may_not_be_unrolled(pragma, step, delay):
    body = f"""mov.u32 %r2, 0;
        LOOP: {pragma} st.shared.u32 [tile], %r2; add.s32 %r2, %r2, {step};
        setp.lt.s32 %p1, %r2, 99; @%p1 bra LOOP;"""
    assert cost_of(operations(body)[-1], A100).delay == delay


@pytest.mark.parametrize(("skipped", "delay"), [(2, 1), (8, 8)])
def test_a_branch_around_a_few_instructions_costs_no_jump(skipped, delay):
    body = f"setp.eq.u32 %p1, %r1, 0; @%p1 bra AFTER; {'st.shared.u32 [tile], %r1;' * skipped} AFTER: {STORE}"
    (branch,) = (operation for operation in operations(body) if operation.unit == "control")
    assert cost_of(branch, A100).delay == delay


def test_a_long_chain_reuses_few_scoreboard_entries():
    chain = "".join(f"fma.rn.f32 %f{index + 1}, %f{index}, %f{index}, %f1;" for index in range(1, 39))
    every = operations(f"ld.global.f32 %f1, [%a1]; {chain} st.global.f32 [%a1], %f39;")
    assert {entry for operation in every for entry in operation.writes} == {0, 1}


@pytest.mark.parametrize(
    ("modifiers", "hints"),
    [
        ("", ("normal", "normal")),
        (".cg", ("bypass", "normal")),
        (".cs", ("evict-first", "evict-first")),
        (".volatile", ("bypass", "bypass")),
        (".relaxed.cta", ("normal", "normal")),
        (".L1::no_allocate", ("no-allocate", "normal")),
        (".L1::evict_last", ("evict-last", "normal")),
    ],
)
def test_cache_hints_reach_the_table(modifiers, hints):
    load, _ = accesses(f"ld.global{modifiers}.f32 %f9, [%a1];" + STORE)
    assert (load.l1_hint, load.l2_hint) == hints


def test_a_cache_policy_is_traced_to_where_it_was_made():
    policy = "createpolicy.fractional.L2::evict_last.b64 %a2, 1.0;"
    assert (
        accesses(f"{policy} ld.global.L2::cache_hint.f32 %f9, [%a1], %a2; {STORE}")[0].l2_hint == "evict-last"
    )


def test_an_atomic_whose_result_is_unused_is_a_reduction():
    atomic = "atom.global.add.f32 %f9, [%a1], 0f3F800000;"
    assert [accesses(body)[0].kind for body in (atomic, atomic + STORE)] == ["reduction", "atomic"]


def product(shape_and_types):
    return f"mma.sync.aligned.{shape_and_types} {{%f1,%f2,%f3,%f9}}, {{%r1,%r1,%r1,%r1}}, {{%r1,%r1}}, " + (
        f"{{%f4,%f4,%f4,%f4}}; {STORE}"
    )


@pytest.mark.parametrize(
    ("form", "preset", "interval"),
    [
        ("m16n8k16.row.col.f32.f16.f16.f32", "a100", 8),
        ("m16n8k16.row.col.f32.f16.f16.f32", "h100", 4),
        ("m16n8k8.row.col.f32.tf32.tf32.f32", "a100", 8),
        ("m16n8k32.row.col.f32.e4m3.e4m3.f32", "h100", 4),
    ],
)
def test_a_tensor_operation_holds_its_core_for_its_products_over_the_rate(form, preset, interval):
    (operation,) = (o for o in operations(product(form)) if o.unit == "tensor")
    assert cost_of(operation, load_config(preset).gpu).interval == interval


@pytest.mark.parametrize(
    ("body", "preset", "overrides", "name", "key"),
    [
        (product("m16n8k16.row.col.f32.bf16.bf16.f32"), "v100", [], "mma.sync", "tensor.bf16"),
        (product("m16n8k32.row.col.f32.e4m3.e4m3.f32"), "a100", [], "mma.sync", "tensor.fp8"),
        ("cp.async.cg.shared.global [%r1], [%a1], 16;", "v100", [], "cp.async.cg", "load_store.async_copy"),
        (
            "ld.global.f64 %d1, [%a1]; add.f64 %d2, %d1, %d1; st.global.f64 [%a1], %d2;",
            "a100",
            ["gpu.sm.units.fp64.lanes=0"],
            "add.f64",
            "fp64.lanes",
        ),
    ],
)
def test_an_instruction_whose_unit_is_lacking_is_refused_by_name(body, preset, overrides, name, key):
    with pytest.raises(ArchsimError, match=rf"probe, `{name}.*line 16.*gpu\.sm\.units\.{key}"):
        segment_costs(program_of(body), load_config(preset, overrides).gpu)


def test_a_segments_cost_follows_its_chain_of_loads():
    body = "ld.global.u64 %a2, [%a1]; ld.global.f32 %f1, [%a2]; add.f32 %f9, %f1, %f1;" + STORE
    (cost,) = segment_costs(program_of(body), A100)
    assert (cost.operations, cost.global_waits, cost.global_bytes) == (5, 2, 32 * 16)
    assert cost.latency == 2 * A100.l1.latency + A100.sm.units.fp32.latency + 1 + A100.sm.branch_latency
    assert cost.unit_cycles["fp32"] == 2


@pytest.mark.parametrize(
    ("atomic", "kinds"),
    [
        ("red.shared.add.u32 [tile], %r1;", ["reduction"]),
        ("red.global.add.f32 [%a1], %f1;", ["reduction"]),
        ("atom.shared.exch.b64 %a5, [tile], %a1;", ["reduction"]),
        ("red.shared.add.f32 [tile], %f1;", ["load", "atomic"]),
        ("red.shared.max.u64 [tile], %a1;", ["load", "atomic"]),
    ],
)
def test_shared_atomics_on_floats_and_wide_integers_are_swap_loops(atomic, kinds):
    assert [operation.kind for operation in accesses(atomic)] == kinds


def counted_loop(body):
    return f"""mov.u32 %r2, 0; mov.u64 %a2, %a1;
        LOOP: {body} add.s32 %r2, %r2, 1; setp.lt.s32 %p1, %r2, 99; @%p1 bra LOOP; {STORE}"""


SUM = "ld.global.f32 %f1, [%a2]; add.f32 %f9, %f9, %f1;"


@pytest.mark.parametrize(
    ("body", "waits"),
    [
        (f"{SUM} add.s64 %a2, %a2, 4;", 0.25),
        (f"{SUM} add.s64 %a2, %a2, 4; {STORE}", 1),
        ("ld.global.u64 %a2, [%a2];", 1),
        (f"ld.global.u64 %a2, [%a1]; {SUM}", 1.25),
    ],
)
def test_trips_share_a_wait_for_the_loads_that_no_store_or_address_holds_back(body, waits):
    assert max(cost.global_waits for cost in segment_costs(program_of(counted_loop(body)), A100)) == waits


@pytest.mark.parametrize(("registers", "in_loop"), [(8, True), (40, False)])
def test_spills_stay_out_of_a_loop_that_has_registers_enough(registers, in_loop):
    program = program_of(counted_loop("".join(f"add.f32 %f{n}, %f{n}, %f{n + 1};" for n in range(9, 30))))
    table = with_spills(lower(program), program, registers=registers, spill_bytes=80, stack_bytes=40)
    spills = [
        (segment.block.in_loop, operation)
        for segment, timed in zip(program.segments, table.segments, strict=True)
        for operation in timed.operations
        if operation.space == "spill"
    ]
    assert sorted(operation.kind for _, operation in spills) == ["load"] * 20 + ["store"] * 20
    assert {operation.record for _, operation in spills} == set(range(10))
    assert any(inside for inside, _ in spills) == in_loop


def test_each_access_of_a_long_segment_is_compared_with_only_so_many(monkeypatch):
    compared, conflict = Counter(), scheduling._conflict
    monkeypatch.setattr(scheduling, "_conflict", lambda a, b: compared.update([id(b)]) or conflict(a, b))
    stores = " ".join(f"st.global.u32 [%a1+{64 * n}], %r1;" for n in range(700))
    kinds = [each.kind for each in operations(f"{stores} ld.global.f32 %f9, [%a1]; {STORE}")]
    assert 0 < max(compared.values()) <= 512
    assert [kind for kind in kinds if kind != "compute"].index("load") > 512
