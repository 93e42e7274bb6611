"""The benchmark's verdicts: a target is never called met on partial, skipped or wrong results."""

from bench import suite, targets

MEAN, EACH = (
    next(each for each in targets.TARGETS if each.title.endswith(end)) for end in ("peer, without mlp", "peer, each")
)


def document(speedups, failed=(), skipped=None):
    models = {
        name: {"passed": name not in failed, "engines": {"tegula": {"speedup": {"best": speedup}}}}
        for name, speedup in zip(suite.GROUPS["suite"], speedups, strict=False)
    }
    return {"groups": {"suite": {"models": models}}, "skipped": skipped or {}}


def test_a_mean_can_be_met_while_one_model_misses():
    results = document([1.1] + [1.7] * 12)
    assert MEAN.judge(results).status == targets.MET
    assert EACH.judge(results).status == targets.MISSED
    assert EACH.judge(results).reached == "1.10x (resnet50; 1 of 13 miss)"


def test_the_cost_of_a_call_does_not_carry_the_mean():
    assert MEAN.judge(document([1.5] * 12 + [100])).status == targets.MISSED


def test_a_wrong_result_misses_however_fast():
    assert MEAN.judge(document([9] * 13, failed=["lstm"])).status == targets.MISSED


def test_partial_and_skipped_groups_are_not_measured():
    assert MEAN.judge(document([9] * 12)).status == targets.NOT_MEASURED
    verdict = MEAN.judge(document([], skipped={"suite": "no such instructions"}))
    assert (verdict.status, verdict.reached) == (targets.NOT_MEASURED, "no such instructions")
