package location

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"nightload/internal/project"
	"nightload/internal/source"
)

// bucket is S3 or a server that speaks its protocol.
type bucket struct {
	client       *minio.Client
	name, prefix string
}

func newBucket(u *url.URL, env project.Env) (*bucket, error) {
	get := func(name string) string { value, _ := env.Lookup(name); return value }
	for option := range u.Query() {
		if option != "endpoint" && option != "region" {
			return nil, errors.New("the url's options are endpoint=URL and region=NAME")
		}
	}
	endpoint, err := url.Parse(cmp.Or(u.Query().Get("endpoint"), get("AWS_ENDPOINT_URL_S3"), get("AWS_ENDPOINT_URL"), "https://s3.amazonaws.com"))
	if err != nil || endpoint.Host == "" {
		return nil, errors.New("the S3 endpoint must be an http:// or https:// URL")
	}
	providers := []credentials.Provider{
		&credentials.Static{Value: credentials.Value{AccessKeyID: get("AWS_ACCESS_KEY_ID"), SecretAccessKey: get("AWS_SECRET_ACCESS_KEY"),
			SessionToken: get("AWS_SESSION_TOKEN"), SignerType: credentials.SignatureV4}},
		&credentials.FileAWSCredentials{Filename: get("AWS_SHARED_CREDENTIALS_FILE"), Profile: get("AWS_PROFILE")},
	}
	if strings.HasSuffix(endpoint.Hostname(), ".amazonaws.com") && get("AWS_EC2_METADATA_DISABLED") != "true" {
		providers = append(providers, &credentials.IAM{}) // the role of the instance, task or pod
	}
	b := &bucket{name: u.Host, prefix: strings.Trim(u.Path, "/")}
	b.client, err = minio.New(endpoint.Host, &minio.Options{Creds: credentials.NewChainCredentials(providers), Secure: endpoint.Scheme != "http",
		Region: cmp.Or(u.Query().Get("region"), get("AWS_REGION"), get("AWS_DEFAULT_REGION"))})
	return b, err
}

func (b *bucket) key(name string) string { return path.Join("/", b.prefix, name)[1:] }

func (b *bucket) failed(name string, err error) error {
	if minio.ToErrorResponse(err).Code == "NoSuchKey" {
		err = fs.ErrNotExist
	}
	if err == nil {
		return nil
	}
	return fmt.Errorf("s3://%s/%s: %w", b.name, b.key(name), err)
}

func (b *bucket) List(ctx context.Context, dir string, depth int) ([]source.File, error) {
	var files []source.File
	prefix := strings.TrimPrefix(b.key(dir)+"/", "/")
	for o := range b.client.ListObjectsIter(ctx, b.name, minio.ListObjectsOptions{Prefix: prefix, Recursive: depth > 1}) {
		if o.Err != nil {
			return nil, b.failed(dir, o.Err)
		}
		if !strings.HasSuffix(o.Key, "/") {
			files = append(files, source.File{Name: path.Join(dir, strings.TrimPrefix(o.Key, prefix)), Size: o.Size, Stamp: o.ETag})
		}
	}
	return files, ctx.Err() // the listing just ends when ctx does
}

func (b *bucket) Open(ctx context.Context, name string) (io.ReadCloser, error) {
	body, _, _, err := minio.Core{Client: b.client}.GetObject(ctx, b.name, b.key(name), minio.GetObjectOptions{})
	return body, b.failed(name, err)
}

func (b *bucket) Put(ctx context.Context, name string, from *os.File) error {
	info, err := from.Stat()
	if err == nil {
		_, err = b.client.PutObject(ctx, b.name, b.key(name), from, info.Size(), minio.PutObjectOptions{})
	}
	return b.failed(name, err)
}

func (b *bucket) Identity() string { return "s3://" + b.name + "/" + b.prefix }

func (b *bucket) Close() {}
