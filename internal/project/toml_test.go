package project

import "testing"

func TestOddSpacesAreNamed(t *testing.T) {
	const advice = ": replace it with an ordinary space"
	for text, want := range map[string]tomlFault{
		"a = '''\n\u00a0'''\nb\u00a0= 'x'": {line: 3, msg: "the line has a no-break space (U+00A0)" + advice},
		"# \u00a0\na = \u200b'x'":          {line: 2, msg: "the line has an invisible character (U+200B)" + advice},
	} {
		var into struct{ A, B string }
		if _, got := decodeTOML(text, &into); got == nil || *got != want {
			t.Errorf("%q: got %v, want %v", text, got, want)
		}
	}
}

func TestQuoteTOML(t *testing.T) {
	const text = "a\"b\\c\r\n\t\x01\x7f\u00a0é😀"
	var into struct{ A string }
	if _, fault := decodeTOML("A = "+QuoteTOML(text), &into); fault != nil || into.A != text {
		t.Errorf("got %q (%v), want %q", into.A, fault, text)
	}
}
