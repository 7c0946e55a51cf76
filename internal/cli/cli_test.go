package cli

import (
	"strings"
	"testing"

	"github.com/redlatch/redlatch/internal/redistest"
)

func TestMistakesGetOneLineWithTheCure(t *testing.T) {
	t.Parallel()
	url := "redis://:hunter2@" + redistest.Start(t, "requirepass hunter2", "user app on >hunter2 ~* +@all -del").Addr
	dead := "redis://:hunter2@127.0.0.1:" + redistest.ReservePort(t)
	for _, c := range []struct {
		url, args string
		code      int
		want      string
	}{
		{"", "run job -- true", exitRunFailed, "give --url"},
		{"", "locks list", exitFailed, "set REDLATCH_URL"},
		{":hunter2@host", "locks list", exitFailed, "must start with redis://"},
		{dead, "run job -- true", exitRunFailed, "check that Redis runs"},
		{dead, "demo", exitFailed, "check that Redis runs"},
		{strings.Replace(url, "hunter2", "hunter3", 1), "locks list", exitFailed, "refused the user name or password"},
		{url, "run  -- true", exitRunFailed, "the name is empty"},
		{url, "locks show ", exitFailed, "the name is empty"},
		{url, "run --lease 1m job -- true", exitRunFailed, "--lease 1m0s is above --max-lease 10s; use a shorter lease"},
		{url, "run --wait -1s job -- true", exitRunFailed, "--wait is -1s"},
		{url, "run --wait soon job -- true", exitRunFailed, `see "redlatch run --help"`},
		{url, "run --shared --permits 2 job -- true", exitRunFailed, "give one of them"},
		{url, "run --permits 0 job -- true", exitRunFailed, "--permits is 0"},
		{url, "run --at-least -1s job -- true", exitRunFailed, "--at-least is -1s"},
		{url, "run --at-most 0 job -- true", exitRunFailed, "--at-most is 0s"},
		{url, "run --at-most 1ms job -- true", exitRunFailed, "--at-most is 1ms; use 100ms to 8784h0m0s, or leave the flag out"},
		{url, "run --at-least 2s --at-most 1s job -- true", exitRunFailed, "--at-least 2s is above --at-most 1s"},
		{url + " " + dead, "run job -- true", exitRunFailed, "3 or more"},
		{url + " " + dead + " " + dead, "run --permits 2 job -- true", exitRunFailed, "a quorum has no permits"},
		{url + " " + dead + " " + dead, "run job -- true", exitRunFailed, "needs 2 of the 3 servers: server 2 of 3"},
		{url + " " + url + "/1 " + url + "/2", "run job -- true", exitRunFailed, "same server"},
		{url + " " + url + "/1 " + strings.Replace(url, "hunter2", "hunter3", 1), "run job -- true", exitRunFailed, "server 3 of 3: Redis refused"},
		{url + "," + url + "/1, " + url + "/2", "run job -- true", exitRunFailed, "same server"},
		{url, "run --url " + url + " --url= --url " + url + " job -- true", exitRunFailed, "server 2 of 3: the URL is not valid"},
		{"", "locks list --url " + url + " --url " + dead, exitFailed, `only "redlatch run" takes several`},
		{url + "\n" + dead, "demo", exitFailed, `only "redlatch run" takes several`},
		{url, "run job true", exitRunFailed, "then --, then the command"},
		{url, "run job -- no-such-program", exitNotFound, "not found"},
		{url, "run job -- /", exitNotExecutable, "directory"},
		{url, "locks list --prefix {x}", exitFailed, "--prefix \"{x}\" has a brace"},
		{url, "locks list --prefix ", exitFailed, "--prefix is empty"},
		{url, "locks release job", exitFailed, `nobody holds "job"`},
		{url, "locks release MaxLease", exitFailed, `nobody holds "MaxLease"`},
		{url, "run -- job true", exitRunFailed, "then --, then the command"},
		{strings.Replace(url, "//", "//app", 1), "demo", exitFailed, "the demo needs GET"},
		{"", "stock list", exitFailed, "set REDLATCH_URL"},
		{"", "cache stats", exitFailed, "set REDLATCH_URL"},
		{dead, "cache invalidate user 1", exitFailed, "check that Redis runs"},
		{url, "cache get user", exitUsage, "accepts 2 arg"},
		{url, "cache get user 1 --raw --json", exitUsage, "--raw or --json"},
		{url, "cache get user ", exitUsage, "is empty"},
		{url, "cache stats ", exitUsage, "is empty"},
		{url, "cache invalidate", exitUsage, "at least 1 arg"},
		{url, "cache invalidate user", exitUsage, "give keys, --tag or --all"},
		{url, "cache invalidate user 1 --all", exitUsage, "--all takes no keys"},
		{url, "cache invalidate user --tag a --all", exitUsage, "--all takes no keys"},
		{url, "cache invalidate user ", exitUsage, "is empty"},
		{url, "cache invalidate user 1 --tag=", exitUsage, "is empty"},
		{url, "cache stat", exitUsage, "unknown command"},
		{url, "locks lst", exitUsage, "unknown command"},
		{url, "locks release " + url, exitFailed, `nobody holds "redis://…"`},
		{url, `locks release redis://:"hunter2\@host`, exitFailed, `nobody holds "redis://…"`},
		{url, "locks release https://example.test/a", exitFailed, `nobody holds "https://example.test/a"`},
		{url, "cache stats " + url, exitFailed, `"redis://…"`},
		{url, "cache get redis://host?password=hunter2 1", exitFailed, `no cache named "redis://…"`},
		{url, "run job -- " + url, exitNotFound, "redis://…"},
		{"", "locks list " + url, exitUsage, "--help"},
		{"", "locks list -url=" + url, exitUsage, "--help"},
	} {
		r := execute(t, c.url, strings.Split(c.args, " ")...)
		r.want(t, c.code, c.want)
		if r.stdout != "" || strings.Count(r.stderr, "\n") != 1 || strings.Contains(r.stderr, "hunter") {
			t.Errorf("%s: want one line on stderr and no password, got %+v", c.args, r)
		}
	}
}

func TestHelpVersionAndCompletion(t *testing.T) {
	t.Parallel()
	help := execute(t, "redis://:hunter2@host", "--help")
	help.want(t, 0, "demo", "run", "locks", "cache", "stock", "REDLATCH_URL")
	for _, hidden := range []string{"hunter2", guardCommand, gateCommand, actorCommand} {
		if strings.Contains(help.stdout, hidden) {
			t.Errorf("the help shows %q", hidden)
		}
	}
	execute(t, "", "--version").want(t, 0, "redlatch version ")
	execute(t, "", "completion", "bash").want(t, 0, "__start_redlatch")
}
