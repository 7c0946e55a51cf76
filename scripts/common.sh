# Finding and installing a server for the tests. A script that sources this defines these functions and calls provide:
#   finish    prints the path of a usable server and exits, or returns if there is none
#   with_apt  installs the server, and leaves no service running
#   with_brew and with_micromamba, likewise
tools=$(cd "$(dirname "$0")/.." && pwd)/.tools

has() { command -v "$1" >/dev/null 2>&1; }

# run keeps standard output free for the server's path.
run() {
	echo "+ $*" >&2
	"$@" >&2
}

as_root() {
	if [ "$(id -u)" = 0 ]; then run "$@"; else run sudo "$@"; fi
}

apt_install() {
	as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends --no-remove "$@"
}

# conda_install FOLDER PACKAGE installs under .tools.
conda_install() {
	rm -rf "${tools:?}/$1"
	run micromamba create -q -y -p "$tools/$1" --override-channels -c conda-forge "$2"
}

# provide WHAT VARIABLE prints the server that VARIABLE names, or else one that it finds, or else one that it installs.
provide() {
	if [ -n "$(printenv "$2")" ]; then
		printenv "$2"
		exit
	fi
	finish
	echo "The tests need $1, and there is none. Installing it." >&2
	if has apt-get; then
		as_root apt-get update -qq && with_apt || true
		finish
	fi
	for installer in brew micromamba; do
		if has $installer; then
			with_$installer || true
			finish
		fi
	done
	echo "No way to install it worked (apt, Homebrew, micromamba). Install $1, or name the server program in $2." >&2
	exit 1
}
