"""Cases whose dictionaries reach into other folders, and function objects that cannot be read."""

import shutil

import numpy as np
import pytest

from afcjax.solvers.openfoam import cache, includes

pytestmark = pytest.mark.slow


def first_readings(duct, **changes):
    return duct.make(**changes)[1].prepared.outputs["probed"][0]


@pytest.mark.parametrize(
    ("directive", "place"),
    [
        ('#include "../fluid"', "duct/fluid"),
        ('#include "../../common/fluid"', "common/fluid"),
        ('#sinclude "<case>/0.orig/fluid"', "duct/0.orig/fluid"),
        ('#includeIfPresent "<constant>/../../my files/fluid"', "my files/fluid"),
        ('#include "${FOAM_CASE}/../fluid"', "fluid"),
        ('#include "$FLUIDS/oil"', "fluids/oil"),
        ('kind oil; #include "../../fluids/$kind"', "fluids/oil"),
    ],
)
def test_an_include_from_another_folder_is_read(duct, monkeypatch, directive, place):
    monkeypatch.setenv("FLUIDS", str(duct.folder.parent / "fluids"))
    duct.write(f"../{place}", "nu 0.3;")
    duct.edit("constant/transportProperties", "nu 0.1;", f"nu 0.1;\n{directive}\n")
    _, probed = duct.alone(0.15)
    np.testing.assert_allclose(first_readings(duct), probed[1:].mean(axis=0), atol=1e-5)


def test_nested_includes_and_tables_outlive_the_source_and_reach_an_export(duct, key, tmp_path):
    duct.write("../common/all", '#include "deeper/numbers"')
    duct.write("../common/deeper/numbers", "step 0.025; speed 0.5;")
    (duct.folder / "inflow").write_text("((0 (1 0 0)) (1 (3 0 0)))")
    duct.control('#include "../../common/all"\ndeltaT $step;')
    duct.edit(
        "0/U", "internalField uniform (1 0 0);", '#include "../../common/all"\ninternalField uniform ($speed 0 0);'
    )
    table = 'type uniformFixedValue; uniformValue { type table; file "<case>/inflow"; }'
    duct.edit("0/U", "type fixedValue; value uniform (1 0 0);", table)
    _, probed = duct.alone(0.125)
    env, params = duct.make()
    shutil.rmtree(duct.folder.parent)
    step = env.step(key, env.reset(key, params)[1], np.zeros(1), params)
    np.testing.assert_allclose(step.observation, probed[3:].mean(axis=0), atol=1e-5)
    env.export(step.state, duct.folder, every=1)
    assert "Time = 0.5\n" in duct.run()


def test_a_copy_is_known_by_what_it_includes_and_not_by_where(tmp_path):
    def digest(name, viscosity):
        source, case = tmp_path / name / "case", tmp_path / name / "copy"
        (source / "system").mkdir(parents=True)
        (source / "system/controlDict").write_text(f'#include "{source.parent}/first"')
        (source.parent / "first").write_text(f'nu {viscosity}; // #include "first"')
        includes.gather(source, shutil.copytree(source, case), {})
        return cache.digest(case)

    assert digest("a", 1) == digest("b", 1) != digest("c", 2)


def test_a_missing_include_is_named(duct):
    duct.edit("constant/transportProperties", "nu 0.1;", '#include "../nowhere"')
    with pytest.raises(ValueError, match=r"Cannot open include file.*nowhere"):
        duct.make()


@pytest.mark.parametrize(
    "functions",
    [
        "functions { #includeFunc notAFunction(U, name=a) }",
        'functions { #include "missing" }',
        "functions // } gone\n{ a { b $undefined; /* } */ c \"}\"; code #{ if (1) { ')' #}; } };",
        "functions ( a { b $undefined; } );",
        "functions $undefined;",
        "functions { a { b $undefined; } } functions { c { d $undefined; } }",
    ],
)
def test_function_objects_are_cut_out_unread(functions):
    before, after = b"// functions {\nnotes { functions 1; } a 1; ", b" deltaT 2;"
    kept = includes.without_functions(before + functions.encode() + after)
    assert kept.replace(b" ;", b"").split() == (before + after).split()


def test_a_case_runs_without_its_unreadable_function_objects(duct):
    _, probed = duct.alone(0.15)
    duct.write("../monitors", 'functions { #includeEtc "no/such.cfg" }')
    duct.control('functions { lift { patches $undefined; } }\n#include "../../monitors"')
    np.testing.assert_allclose(first_readings(duct), probed[1:].mean(axis=0), atol=1e-5)
