"""A static library that is one object, in which only the public functions are global."""

# Groups are dissolved, or the linker would drop ours for a program's own copy of CUDA's runtime.
_MERGE = """
set -e
archive=$1
shift
object=${archive%.a}.o
ld --relocatable --force-group-allocation -o "$object" "$@"
objcopy --strip-debug --wildcard --keep-global-symbol='tombola_[a-z]*' "$object"
ar rcsD "$archive" "$object"
rm "$object"
"""

def _static_library_impl(ctx):
    whole, as_needed = [], []
    context = ctx.attr.library[CcInfo].linking_context  # buildifier: disable=native-cc-info
    for linker_input in context.linker_inputs.to_list():
        for library in linker_input.libraries:
            archive = library.pic_static_library or library.static_library
            (whole if library.alwayslink else as_needed).append(archive)
    output = ctx.actions.declare_file(ctx.label.name + ".a")
    arguments = ctx.actions.args()
    arguments.add_all([output, "--whole-archive"] + whole + ["--no-whole-archive"])
    arguments.add_all(["--start-group"] + as_needed + ["--end-group"])
    ctx.actions.run_shell(
        command = _MERGE,
        arguments = [arguments],
        inputs = whole + as_needed,
        outputs = [output],
        use_default_shell_env = True,
        mnemonic = "MergeLibrary",
    )
    return DefaultInfo(files = depset([output]))

static_library = rule(
    implementation = _static_library_impl,
    attrs = {"library": attr.label(mandatory = True)},
)
