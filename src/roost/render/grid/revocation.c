/* Written by roost. Preloaded into the gateway's daemons, this makes them refuse revoked certificates.
 *
 * HTCondor never asks OpenSSL to look at revocation lists (CRLs), and no setting of either makes it.
 * OpenSSL's own check would also refuse all of an authority's users once its list is missing or stale.
 * HTCondor opens the directory of authorities afresh for each handshake, so a new list counts at once.
 *
 * No header is included, so that a bare compiler will do. These calls are the same from OpenSSL 1.1 on.
 * They are weak because the daemons' children inherit this library, and may have no OpenSSL.
 */
#define WEAK __attribute__((weak))
#define RTLD_NEXT ((void *)-1L)
#define X509_V_ERR_CERT_REVOKED 23

WEAK void *dlsym(void *handle, const char *name);
WEAK void *X509_STORE_CTX_get0_chain(void *context);
WEAK void *X509_STORE_CTX_get1_crls(void *context, void *issuer);
WEAK void X509_STORE_CTX_set_error(void *context, int error);
WEAK void *X509_get_issuer_name(void *certificate);
WEAK int X509_CRL_get0_by_cert(void *crl, void **entry, void *certificate);
WEAK void X509_CRL_free(void *crl);
WEAK int OPENSSL_sk_num(void *stack);
WEAK void *OPENSSL_sk_value(void *stack, int index);
WEAK void OPENSSL_sk_free(void *stack);
WEAK int ERR_set_mark(void);
WEAK int ERR_pop_to_mark(void);

static int is_revoked(void *context, void *certificate)
{
    void *crls, *entry;
    int index, listed = 0;

    /* An unreadable list must leave no error behind for the handshake to trip on. */
    ERR_set_mark();
    crls = X509_STORE_CTX_get1_crls(context, X509_get_issuer_name(certificate));
    ERR_pop_to_mark();
    for (index = 0; index < OPENSSL_sk_num(crls); index++) {
        void *crl = OPENSSL_sk_value(crls, index);
        listed |= X509_CRL_get0_by_cert(crl, &entry, certificate) == 1;
        X509_CRL_free(crl);
    }
    OPENSSL_sk_free(crls);
    return listed;
}

int X509_verify_cert(void *context)
{
    int (*verify)(void *) = (int (*)(void *))dlsym(RTLD_NEXT, "X509_verify_cert");
    int index, verdict = verify ? verify(context) : -1;
    void *chain;

    if (verdict <= 0)
        return verdict;
    /* The whole chain: a proxy falls with its owner's certificate, and that with its authority's. */
    chain = X509_STORE_CTX_get0_chain(context);
    for (index = 0; index < OPENSSL_sk_num(chain); index++) {
        if (is_revoked(context, OPENSSL_sk_value(chain, index))) {
            X509_STORE_CTX_set_error(context, X509_V_ERR_CERT_REVOKED);
            return 0;
        }
    }
    return verdict;
}
