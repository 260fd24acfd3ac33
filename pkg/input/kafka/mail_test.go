package kafka

import (
	"context"
	"io"
	"mime"
	"mime/quotedprintable"
	netmail "net/mail"
	"slices"
	"strings"
	"testing"
	"time"

	"penstock/integration/service"
	"penstock/pkg/input"
	"penstock/pkg/kind"
)

func emailTo(server *service.SMTP) *kind.Email {
	return &kind.Email{
		Server: server.Address, Security: "starttls", TLS: &kind.TLS{CA: server.Certificate.Cert},
		Username: service.Username, Password: service.Password, From: "Plant <plant@plant.test>", To: `"Doe, J" <a@plant.test>, b@plant.test`,
	}
}

func TestTextStaysTextInAMail(t *testing.T) {
	server := service.StartSMTP(t)
	email := emailTo(server)
	email.Subject = "Gelöscht\r\nBcc: c@plant.test"
	m := newMailer(email, "/In", "plant", func(string) {})
	for offset := range int64(listedTombstones + 5) {
		m.add(&input.Message{Key: []byte("k\r\n.\r\nQUIT"), Offset: offset})
	}
	m.flush(t.Context())
	m.flush(t.Context())

	mails := server.Mails()
	if len(mails) != 1 || !slices.Equal(mails[0].Recipients, []string{"a@plant.test", "b@plant.test"}) {
		t.Fatalf("got %+v", mails)
	}
	message, err := netmail.ReadMessage(strings.NewReader(mails[0].Data))
	if err != nil {
		t.Fatal(err)
	}
	if subject, _ := new(mime.WordDecoder).DecodeHeader(message.Header.Get("Subject")); subject != email.Subject || message.Header.Get("Bcc") != "" {
		t.Errorf("the headers are %q", message.Header)
	}
	body, _ := io.ReadAll(quotedprintable.NewReader(message.Body))
	for _, want := range []string{"(105)", `offset 99, at 1970-01-01T00:00:00Z, key "k\r\n.\r\nQUIT"`, "and 5 more"} {
		if !strings.Contains(string(body), want) {
			t.Errorf("%q is missing from:\n%s", want, body)
		}
	}
}

func TestAMailWaitsForItsServer(t *testing.T) {
	for _, security := range []string{"starttls", "tls"} {
		server, warning := service.StartSMTP(t), ""
		email := emailTo(server)
		if email.Security = security; security == "tls" {
			email.Server = server.TLSAddress
		}
		m := newMailer(email, "/In", "plant", func(w string) { warning = w })
		m.add(&input.Message{})
		wantWarning := func(ctx context.Context, want string) {
			t.Helper()
			if m.flush(ctx); !strings.Contains(warning, want) || len(server.Mails()) > 0 {
				t.Fatalf("%s: the warning is %q, want %q", security, warning, want)
			}
		}

		server.Mute.Store(true)
		brief, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		wantWarning(brief, "waits for another try")
		cancel()
		server.Mute.Store(false)

		email.TLS.CA = service.NewCertificate(t).Cert
		wantWarning(t.Context(), "certificate")
		email.TLS.CA, email.Password = server.Certificate.Cert, "wrong"
		wantWarning(t.Context(), "wrong login")

		email.Password = service.Password
		m.flush(t.Context())
		if mails := server.Mails(); len(mails) != 1 || !mails[0].Encrypted || !mails[0].LoggedIn || warning != "" {
			t.Errorf("%s: got %+v, and the warning %q", security, mails, warning)
		}
	}
}
