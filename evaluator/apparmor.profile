# Ubuntu 24.04 lets only programs with a profile make user namespaces. This one grants that to Sluis's launcher and
# to the template that it starts. It confines nothing: evaluators are kept from making namespaces by seccomp.
# Whoever can execute the launcher can make user namespaces, so keep it from other users.
abi <abi/4.0>,

profile "@PROGRAM@" flags=(unconfined) {
  userns,
}
