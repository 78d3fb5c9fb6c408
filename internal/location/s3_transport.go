package location

import (
	"context"
	"net/http"
	"regexp"
	"time"

	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/signer"
)

type watchdogKey struct{}

// watch gives one operation a watchdog. It ends the whole operation, or the client would try a silent server ten times.
func watch(ctx context.Context, limit time.Duration) (context.Context, *watchdog) {
	ctx, cancel := context.WithCancel(ctx)
	w := &watchdog{limit: limit, abort: cancel}
	return context.WithValue(ctx, watchdogKey{}, w), w
}

// watchedTransport reports to the watchdog of each request's operation.
type watchedTransport struct{ http.RoundTripper }

func (t watchedTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	w, watched := req.Context().Value(watchdogKey{}).(*watchdog)
	if !watched {
		return t.RoundTripper.RoundTrip(req)
	}
	if req.Body != nil {
		req = req.Clone(req.Context())
		req.Body = progressReader{req.Body, w}
	}
	w.wait()
	defer w.done()
	response, err := t.RoundTripper.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	w.progress()
	response.Body = awaitedReader{response.Body, w}
	return response, nil
}

// prefixedTransport serves an endpoint that has a path, which the client does not take.
// It puts that before each request's own, and signs again since the signature covers it.
type prefixedTransport struct {
	http.RoundTripper
	path, escapedPath string
	credentials       *credentials.Credentials
}

var signedRegion = regexp.MustCompile(`/\d{8}/([^/]*)/s3/aws4_request`)

func (t prefixedTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.URL.RawPath = t.escapedPath + req.URL.EscapedPath()
	req.URL.Path = t.path + req.URL.Path
	if m := signedRegion.FindStringSubmatch(req.Header.Get("Authorization")); m != nil {
		key, err := t.credentials.GetWithContext(&credentials.CredContext{Context: req.Context()})
		if err != nil {
			return nil, err
		}
		req = signer.SignV4(*req, key.AccessKeyID, key.SecretAccessKey, key.SessionToken, m[1])
	}
	return t.RoundTripper.RoundTrip(req)
}
