"""`sofie build --c`, from C and from C++."""

import numpy as np
import pytest
import specimens
from user import HERE, MODELS, RELEASED_EXAMPLES, assert_follow_two_tokens, build_with_states, reference

STRICT = "-Wall -Wextra -pedantic -Werror -Ilib"


@pytest.fixture(scope="module")
def printed(user):
    return user.follow("c.md")


def test_the_examples_agree_with_onnx_runtime(printed):
    (species,) = reference(MODELS / "iris.onnx", {"flowers": np.load(MODELS / "iris.npy")[[0, 2]]})
    assert printed.count("".join("{:.2f} {:.2f} {:.2f}\n".format(*row) for row in species)) == 1


def test_two_shared_libraries_serve_one_program(user, printed):
    link = "-Llib -liris -ldigits -Wl,-rpath,$PWD/lib"
    assert (
        user.shell(f"c++ -std=c++17 {STRICT} examples/c/two_models.cpp {link} -o shared && cd / && $OLDPWD/shared")
        in printed
    )


def test_the_examples_of_the_release_print_the_same(user, printed):
    link = "lib/libiris.a lib/libdigits.a -lm -pthread -o released && ./released"
    for compiler, source in [("cc", "classify.c"), ("c++ -std=c++17", "two_models.cpp")]:
        released = user.shell(f"{compiler} {STRICT} {RELEASED_EXAMPLES}/c/{source} {link}")
        assert released and released in printed


def test_a_shared_library_exports_only_its_own_functions(user, printed):
    symbols = [line.split()[-1] for line in user.shell("nm -D --defined-only lib/libiris.so").splitlines()]
    assert sorted(symbols) == [f"iris_{name}" for name in "create destroy error input output run set_threads".split()]


def test_every_kind_of_value_and_error_crosses(user):
    specimens.ports(user.folder / "ports.onnx")
    user.shell(f"""
        sofie build ports.onnx --c -o lib
        c++ -std=c++14 {STRICT} -fsyntax-only -include ports.h -x c++ /dev/null
        cc -std=c99 {STRICT} -fsanitize=address,undefined {HERE}/ports.c lib/libports.a -lm -pthread -o ports
        ./ports
    """)


def test_sessions_with_states(user):
    build_with_states(user, "--c -o lib")
    printed = user.shell(f"""
        c++ -std=c++14 {STRICT} -fsyntax-only -include decoder.h -include denoiser.h -x c++ /dev/null
        cc -std=c99 {STRICT} -fsanitize=address,undefined {HERE}/states.c lib/libde*r.a -lm -pthread -o states
        ./states
    """)
    assert_follow_two_tokens(printed.splitlines())


def test_a_refused_model_leaves_the_old_library(user, printed):
    before = {file: file.stat().st_mtime_ns for file in (user.folder / "lib").iterdir()}
    user.shell("sofie build models/iris.npy --c --name iris -o lib", status=1)
    assert "start with a letter" in user.shell("sofie build models/iris.onnx --c --name 'a b' -o lib", status=2)
    assert {file: file.stat().st_mtime_ns for file in (user.folder / "lib").iterdir()} == before


def test_the_page_for_users_of_sofie(user):
    user.follow("from-sofie.md")
